from .focal import focal_loss
