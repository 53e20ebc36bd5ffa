class AverageMeter:
    def __init__(self):
        self.total, self.count = 0, 0

    def update(self, value, n=1):
        self.total = self.total + value * n
        self.count += n

    def average(self):
        return self.total / self.count
