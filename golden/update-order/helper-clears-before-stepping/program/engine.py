def apply_update(optimizer, scheduler):
    optimizer.zero_grad()
    optimizer.step()
    scheduler.step()
    return scheduler.get_last_lr()[0]
