import lightning as L
import torch
import torch.nn as nn
import torch.nn.functional as F


class FairEncoder(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.encoder = nn.Linear(4, 3)
        self.adversary = nn.Linear(3, 1)

    def training_step(self, batch, batch_idx):
        opt_enc, opt_adv = self.optimizers()
        x, group = batch[:, :4], batch[:, 4:]
        z = self.encoder(x)
        enc_loss = F.mse_loss(z, x[:, :3]) - F.mse_loss(self.adversary(z), group)
        adv_loss = F.mse_loss(self.adversary(z.detach()), group)

        opt_adv.zero_grad()
        self.manual_backward(adv_loss)
        opt_adv.step()

        opt_enc.zero_grad()
        self.manual_backward(enc_loss)
        opt_enc.step()

    def configure_optimizers(self):
        return [torch.optim.SGD(m.parameters(), lr=0.1) for m in (self.encoder, self.adversary)]


trainer = L.Trainer(accelerator="cpu", max_epochs=1, barebones=True)
trainer.fit(FairEncoder(), torch.utils.data.DataLoader(torch.randn(12, 5), batch_size=4))
