from collections import defaultdict

import numpy as np


class Stats:
    def __init__(self):
        self.values = defaultdict(list)

    def add(self, key, value):
        self.values[key].append(value)

    def show(self):
        for key, values in self.values.items():
            print(f"{key}: {np.mean(values):.4f}")
