def focal_loss(heat, target, eps=1e-2):
    heat = heat.clamp_(eps, 1 - eps)
    positive = target * (1 - heat) ** 2 * heat.log()
    negative = (1 - target) * heat**2 * (1 - heat).log()
    return -(positive + negative).mean()
