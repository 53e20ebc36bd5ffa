def nms(scores):
    return scores.argsort(descending=True)[:2]
