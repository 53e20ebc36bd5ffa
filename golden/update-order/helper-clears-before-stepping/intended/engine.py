def apply_update(optimizer, scheduler):
    optimizer.step()
    optimizer.zero_grad()
    scheduler.step()
    return scheduler.get_last_lr()[0]
