import torch
import torch.nn as nn
from transformers import PrinterCallback, Trainer, TrainingArguments

CLASS_PRIOR = torch.tensor([0.2, 0.3, 0.5])


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 3)

    def forward(self, features, labels=None):
        return {"logits": self.head(features)}


class PriorTrainer(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        labels = inputs.pop("labels")
        outputs = model(**inputs)
        probs = outputs["logits"].softmax(dim=-1)
        probs *= CLASS_PRIOR
        loss = nn.functional.nll_loss(probs.log(), labels)
        return (loss, outputs) if return_outputs else loss


data = [{"features": torch.randn(4), "labels": i % 3} for i in range(16)]
args = TrainingArguments("out", max_steps=2, save_strategy="no", disable_tqdm=True, use_cpu=True)
trainer = PriorTrainer(model=Classifier(), args=args, train_dataset=data)
trainer.remove_callback(PrinterCallback)
trainer.train()
