"""Built-in parts that live above this package. Like a user's own, each is imported only if a run names it."""

CALLBACKS = {
    "arena": "rollick.tools.arena.arena:ArenaCallback",
    "export": "rollick.tools.export.export:ExportCallback",
    "log_episodes": "rollick.tools.recording.record:LogEpisodes",
    "progress": "rollick.tools.progress:ProgressBar",
    "video": "rollick.tools.video.watch:VideoCallback",
}
REMOTE_STAGE = "rollick.distributed.remote_stage:RemoteStage"
