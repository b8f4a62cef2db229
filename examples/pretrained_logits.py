"""Calibrate a language model's next-token logits: 50,257 classes, as torch tensors.

Needs torch and transformers, and downloads distilgpt2 (about 350 MB). The text is Python's own
help topics, which are unlike most of what the model was trained on.
"""

from pydoc_data.topics import topics

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import trueodds as to

MODEL = "distilbert/distilgpt2"
TOKENS_PER_TOPIC = 48

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL)


def next_token_logits(texts):
    """The logits at each position, in half precision, and the token that came next."""
    logits, labels = [], []
    for text in texts:
        words = " ".join(text.split()[10:200])  # past the heading
        tokens = tokenizer(words, return_tensors="pt").input_ids[0, : TOKENS_PER_TOPIC + 1]
        if len(tokens) > TOKENS_PER_TOPIC:
            with torch.no_grad():
                logits.append(model(tokens[None, :-1]).logits[0].half())
            labels.append(tokens[1:])
    return torch.cat(logits), torch.cat(labels)


def report(name, probabilities, labels):
    log_loss = to.metrics.log_loss(labels, probabilities)
    ece = to.metrics.expected_calibration_error(labels, probabilities)
    print(f"{name:12} log loss {log_loss:.3f}   top-label ECE {ece:.3f}")


# Tokens of one topic are related, so split by topic.
texts = sorted(set(topics.values()))
fit_logits, fit_labels = next_token_logits(texts[::2])
test_logits, test_labels = next_token_logits(texts[1::2])
print(f"Fitting on {len(fit_labels):,} tokens, testing on {len(test_labels):,}")

report("raw", test_logits.float().softmax(dim=1), test_labels)
for method in ["temperature", "auto"]:
    calibrator = to.Calibrator(method, scale="logit").fit(fit_logits, fit_labels)
    report(method, calibrator.predict(test_logits), test_labels)
    print(f"{'':12} predicted tokens changed in the fit: {calibrator.fitted.changed_classes}")
