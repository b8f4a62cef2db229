"""Rows reduced to sorted cells of sums, which every binary statistic and fit reads."""
