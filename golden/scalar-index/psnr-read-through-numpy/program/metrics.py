import torch


def psnr(image, reference):
    decibels = -10 * torch.log10(torch.mean((image - reference) ** 2))
    return decibels.data.cpu().numpy()[0]
