def fgsm(model, criterion, x, y, epsilon=0.1):
    probe = x.clone().requires_grad_(True)
    criterion(model(probe), y).backward()
    return x + epsilon * probe.grad.sign()
