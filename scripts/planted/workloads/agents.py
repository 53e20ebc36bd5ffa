"""A few updates of each algorithm in stable-baselines3."""

from functools import partial
from typing import Any

PACKAGE = "stable_baselines3"


def learn(algorithm: Any, environment: Any, **settings: Any) -> Any:
    agent = algorithm(
        "MlpPolicy", environment, policy_kwargs={"net_arch": [8]}, seed=0, device="cpu", **settings
    )
    return agent.learn(16).policy


def workloads() -> dict[str, Any]:
    import stable_baselines3 as sb3

    replay = {"learning_starts": 10, "batch_size": 4, "buffer_size": 100}
    rollout = {"n_steps": 8, "batch_size": 4, "n_epochs": 2}
    return {
        "sac": partial(learn, sb3.SAC, "Pendulum-v1", **replay),
        "sac-sde": partial(learn, sb3.SAC, "Pendulum-v1", use_sde=True, **replay),
        "td3": partial(learn, sb3.TD3, "Pendulum-v1", **replay),
        "dqn": partial(learn, sb3.DQN, "CartPole-v1", train_freq=1, **replay),
        "ppo": partial(learn, sb3.PPO, "CartPole-v1", **rollout),
        "ppo-sde": partial(learn, sb3.PPO, "Pendulum-v1", use_sde=True, **rollout),
        "a2c": partial(learn, sb3.A2C, "Pendulum-v1"),
    }
