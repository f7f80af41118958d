"""Task2Vec from its definition: a gradient for each sample and each class, in float64."""

import copy

import torch
from sklearn.linear_model import LogisticRegression


def compute_embedding(probe, x, y, penalty=1e-3):
    probe, x = copy.deepcopy(probe).cpu().double().eval().requires_grad_(), x.double()
    features = probe(x).detach()
    centre = features.mean(0)
    scale = (features - centre).square().sum(1).mean().sqrt()
    # For two classes scikit-learn fits the difference of the two rows, which are opposite.
    is_binary = len(y.unique()) == 2
    # Sample weights set the penalty, because its parameter's name differs between releases.
    sample_weights = [(1 + is_binary) / (penalty * len(x))] * len(x)
    regression = LogisticRegression(solver="newton-cg", tol=1e-11)
    regression.fit((features - centre) / scale, y, sample_weight=sample_weights)
    weight, bias = torch.tensor(regression.coef_), torch.tensor(regression.intercept_)
    if is_binary:
        weight, bias = torch.cat([0 * weight, weight]), torch.cat([0 * bias, bias])

    filters = [w for w in probe.parameters() if w.ndim > 1]
    fisher = [torch.zeros_like(w) for w in filters]
    for sample in x:
        logits = weight @ ((probe(sample[None])[0] - centre) / scale) + bias
        for log_p in logits.log_softmax(0):
            scores = torch.autograd.grad(log_p, filters, retain_graph=True)
            for total, score in zip(fisher, scores, strict=True):
                total += log_p.detach().exp() * score**2 / len(x)
    return torch.stack([entries.mean() for layer in fisher for entries in layer])
