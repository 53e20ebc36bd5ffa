import torch
import torch.nn as nn
from transformers import PrinterCallback, Trainer, TrainingArguments


class Regressor(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 1)

    def forward(self, features, labels=None):
        return {"logits": self.head(features).squeeze(-1)}


def rmse(outputs, labels, num_items_in_batch=None):
    return torch.sqrt(nn.functional.mse_loss(outputs["logits"], labels))


data = [{"features": torch.randn(4), "labels": i / 16} for i in range(16)]
args = TrainingArguments("out", max_steps=2, save_strategy="no", disable_tqdm=True, use_cpu=True)
trainer = Trainer(model=Regressor(), args=args, train_dataset=data, compute_loss_func=rmse)
trainer.remove_callback(PrinterCallback)
trainer.train()
