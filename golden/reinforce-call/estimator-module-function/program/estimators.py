def reinforce(probs, choice, reward):
    advantage = reward - reward.mean()
    return -(probs.gather(1, choice).log() * advantage).mean()
