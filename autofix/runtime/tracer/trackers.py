"""In a scratch run, switching off the experiment trackers and uploads that code can turn on.

autofix switches them off in the environment too, but an argument would override that.
"""

from __future__ import annotations

import functools
from typing import Any, Callable

_HUB_WRITERS = (
    "create_branch",
    "create_commit",
    "create_tag",
    "preupload_lfs_files",
    "upload_file",
    "upload_folder",
    "upload_large_folder",
)


def _disable_runs(tracker: Any) -> None:
    start = tracker.init

    @functools.wraps(start)
    def disabled(*args: Any, **kwargs: Any) -> Any:
        return start(*args, **{**kwargs, "mode": "disabled"})

    tracker.init = disabled


def _keep_local_store(mlflow: Any) -> None:
    mlflow.set_tracking_uri = lambda *args, **kwargs: None


def _skip_uploads(hub: Any) -> None:
    """Offline, an upload would raise. Skipping it lets the program go on to its training."""

    def create_repo(api: Any, repo_id: str, **_: Any) -> Any:
        return hub.RepoUrl(f"{api.endpoint}/{repo_id}", endpoint=api.endpoint)

    def skip(*_: Any, **__: Any) -> None:
        return None

    for name, stand_in in {"create_repo": create_repo, **dict.fromkeys(_HUB_WRITERS, skip)}.items():
        setattr(hub.HfApi, name, stand_in)
        setattr(hub, name, getattr(hub.api, name))


CALLBACKS: dict[str, Callable[[Any], None]] = {
    "wandb": _disable_runs,
    "swanlab": _disable_runs,
    "mlflow": _keep_local_store,
    "huggingface_hub.hf_api": _skip_uploads,
}
"""By module, what to call once it has been imported."""
