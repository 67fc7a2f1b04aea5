import contextlib
import sys

import gymnasium
import numpy as np
import pytest
from support.runs import assert_same, command
from support.tools import QUICK, quick_run, read_frames

import rollick
from rollick.tools.video import frames as video
from rollick.tools.video.watch import as_untrained, watch

pytest.importorskip("imageio_ffmpeg")


@pytest.fixture(scope="module")
def fader(tmp_path_factory):
    return quick_run(tmp_path_factory.mktemp("fader") / "run", "support.tools:Fader")


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    pictures = {"env_kwargs": {"sees": True}, "crop": [15, 30, 0, 40], "resize": 12, "frame_stack": 2}
    return quick_run(tmp_path_factory.mktemp("seeing") / "run", "support.tools:Fader", grayscale=True, **pictures)


@pytest.fixture
def shown(monkeypatch):
    """The frames that go to a window."""
    frames = []
    monkeypatch.setattr(video, "window", lambda *_: contextlib.nullcontext(frames.append))
    return frames


@pytest.mark.parametrize("name", ["clip.gif", "é clip.MP4"])
def test_a_file_holds_every_step_and_rests_on_the_ending_at_the_environments_rate(fader, tmp_path, name):
    code, out, _ = command("watch", fader, "--out", tmp_path / name, "--episodes", 2)
    assert (code, out.splitlines()[:2]) == (0, ["Episode 1: return 5", "Episode 2: return 5"])
    rate, frames = read_frames(tmp_path / name)
    assert (rate, frames.shape[1:]) == (5, (240, 320, 3))
    np.testing.assert_allclose(frames.mean((1, 2, 3)), [0, 40, 80, 120, 160, 200, 200, 200] * 2, atol=3)


def test_a_game_of_turns_shows_each_move_or_each_round_and_the_winning_move(tmp_path, shown):
    run = quick_run(tmp_path / "run", "rollick/ConnectFour-v0")
    watch(run, fps=1)
    *moves, ending = shown
    assert (ending != moves[0]).sum() > (moves[-1] != moves[0]).sum()
    shown.clear()
    watch(run, fps=1, per_round=True)
    assert_same(shown, [*moves[::2], ending])


def test_an_untrained_agent_is_the_one_that_training_began_with(tmp_path):
    with rollick.Trainer("CartPole-v1", out=tmp_path / "run", **QUICK) as trainer:
        first = trainer.policy.state_dict()
        trainer.train(32)
    assert_same(as_untrained(rollick.load(tmp_path / "run")).state_dict(), first)


def test_a_policy_in_memory_is_shown_as_its_run_is(seeing, shown):
    watch(seeing)
    of_run, policy = list(shown), rollick.load(seeing)
    shown.clear()
    assert watch(policy, env="support.tools:Fader", env_kwargs={"sees": True}).tolist() == [5]
    assert_same(shown, of_run)
    with pytest.raises(rollick.UsageError, match="Name it with env"):
        watch(policy)
    with pytest.raises(rollick.UsageError, match="none is named"):
        watch(policy, env="support.tools:Fader", checkpoint="best")


def test_an_environment_can_be_watched_with_no_run_and_no_screen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    code, _, err = command("watch", "support.tools:Fader", "--untrained")
    assert (code, [file.name for file in tmp_path.iterdir()]) == (0, ["watch.mp4"])
    assert "no screen" in err


def test_closing_the_window_ends_the_show():
    pygame = pytest.importorskip("pygame")
    with video.window("title", 1000) as show:
        show(np.full((4, 6, 3), (1, 2, 3), np.uint8))
        screen = pygame.display.get_surface()
        assert (screen.get_size(), screen.get_at((0, 0))[:3]) == ((6, 4), (1, 2, 3))
        pygame.event.post(pygame.event.Event(pygame.QUIT))
        show(np.zeros((4, 6, 3), np.uint8))
        pytest.fail("The window did not close.")


def test_text_is_drawn(tmp_path, shown):
    class Teletype(gymnasium.Wrapper):
        def render(self):
            return "\x1b[31m" + "#" * self.env.time + "\x1b[0m"

    watch(quick_run(tmp_path / "run", "support.tools:Fader"), wrappers=[Teletype], fps=1)
    ink = [(frame > 128).sum() for frame in shown]
    assert (len({frame.shape for frame in shown}), ink[0]) == (1, 0)
    assert ink[1] > 0


def test_saliency_is_a_panel_of_bars_for_a_vector(fader, shown):
    watch(fader, saliency=True)
    assert shown[1].shape == (240, 600, 3)
    assert (shown[1][:, :320] == 40).all()
    assert (shown[1][:, 320:] == (255, 72, 24)).all(2).any()


def test_saliency_lies_over_the_part_of_the_frame_that_the_policy_sees(seeing, shown):
    watch(seeing, saliency=True)
    redness = shown[3][..., 0].astype(int) - shown[3][..., 2]
    assert (redness.shape, redness[:120].max()) == ((240, 320), 0)
    assert redness[120:].max() > 100


def test_footage_keeps_its_size_rate_and_length(seeing, tmp_path):
    with video.video_file(tmp_path / "road.mp4", 12) as add:
        for level in np.random.default_rng(0).integers(0, 255, (7, 64, 96, 1), np.uint8):
            add(level.repeat(3, 2))
    assert command("watch", seeing, "--video", tmp_path / "road.mp4", "--out", tmp_path / "out.mp4")[0] == 0
    rate, frames = read_frames(tmp_path / "out.mp4")
    assert (rate, frames.shape) == (12, (7, 64, 96, 3))
    redness = frames[..., 0] - frames[..., 2]
    assert redness[:, :28].mean() < 3 < 20 < redness[:, 32:].mean()


def test_what_cannot_be_shown_gets_a_plain_error_and_leaves_no_file(fader, seeing, tmp_path, monkeypatch):
    blind = quick_run(tmp_path / "blind", "support.toys:Constant")
    (tmp_path / "junk.mp4").write_text("not a video")
    out = tmp_path / "out"
    out.mkdir()
    for arguments, message in [
        ([blind], "cannot be drawn"),
        ([fader, "env_kwargs.broken_at=3"], "the screen fell off"),
        ([seeing, "--video", tmp_path / "junk.mp4"], "cannot be read as a video"),
        ([seeing, "--video", tmp_path / "none.mp4"], "no video file"),
        ([fader, "--video", tmp_path / "junk.mp4"], "needs a policy that sees pictures"),
        ([fader, "--saliency", "--policy", "agnet"], "Did you mean 'agent'"),
        ([fader, "--policy", "agent"], "Turn saliency on"),
        ([fader, "--untrained", "--checkpoint", "best"], "has no checkpoint"),
        ([fader, "--fps", 0], "fps"),
    ]:
        code, _, err = command("watch", *arguments, "--out", out / "clip.mp4")
        assert (bool(code), list(out.iterdir())) == (True, [])
        assert message in err.splitlines()[-1]
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    assert 'pip install ".[media]"' in command("watch", fader, "--out", out / "clip.gif")[2]


def test_videos_during_training_change_nothing(tmp_path):
    callbacks = [{"name": "video", "every": 16, "deterministic": False, "saliency": True}]
    run = quick_run(tmp_path / "run", "support.tools:Fader", 32, callbacks=callbacks)
    assert sorted(file.name for file in (run / "videos").iterdir()) == ["16.mp4", "32.mp4"]
    plain = quick_run(tmp_path / "plain", "support.tools:Fader", 32)
    assert_same(rollick.load(run).state_dict(), rollick.load(plain).state_dict())


def test_a_run_that_cannot_be_filmed_is_refused_and_one_bad_film_is_only_a_warning(tmp_path):
    with pytest.raises(rollick.UsageError, match="cannot be drawn"):
        quick_run(tmp_path / "blind", "support.toys:Constant", callbacks=["video"])
    misspelt = [{"name": "video", "saliency": True, "policy": "agnet"}]
    with pytest.raises(rollick.UsageError, match="Did you mean 'agent'"):
        quick_run(tmp_path / "run", "support.tools:Fader", callbacks=misspelt)
    callbacks = [{"name": "video", "every": 16}]
    with pytest.warns(UserWarning, match="16.mp4 was not written"):
        quick_run(tmp_path / "run", "support.tools:Fader", callbacks=callbacks, env_kwargs={"broken_at": 2})


def test_a_video_that_ffmpeg_does_not_finish_is_an_error_and_leaves_no_file(tmp_path):
    # The one small frame fits in the pipe, so only the file shows that FFmpeg refused this rate.
    with pytest.raises(rollick.RollickError, match="FFmpeg failed"), video.video_file(tmp_path / "a.mp4", -1) as add:
        add(np.zeros((8, 8, 3), np.uint8))
    assert not list(tmp_path.iterdir())
