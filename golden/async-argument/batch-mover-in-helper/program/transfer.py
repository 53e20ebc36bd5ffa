def move_batch(batch, gpu, overlap=True):
    if gpu is None:
        return batch
    return {
        key: value.cuda(
            gpu,
            async = overlap,
        )
        for key, value in batch.items()
    }
