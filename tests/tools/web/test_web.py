import http.client
import importlib.util
import json
import shutil
import threading
from contextlib import closing, contextmanager

import numpy as np
import pytest
from support.browser import browser
from support.games import SMALL, Auction, first_legal
from support.runs import command

import rollick
from rollick.tools.web.server import open_server

TIC_TAC_TOE = "rollick/TicTacToe-v0"
BREAKTHROUGH = "openspiel:breakthrough(rows=6,columns=4)"


def trained(folder, env, **settings):
    with rollick.Trainer(env, out=folder / "run", **{"algo": "ppo"} | SMALL | settings) as trainer:
        trainer.train(1)
    return trainer.path


@pytest.fixture(scope="module")
def against_a_bot(tmp_path_factory):
    """The second seat takes the first free square."""
    policies = {"agent": {}, "bot": {"seats": "player_2", "scripted": first_legal}}
    return trained(tmp_path_factory.mktemp("web"), TIC_TAC_TOE, policies=policies)


@contextmanager
def serving(run, **options):
    with open_server(run, **options) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def play(server, *moves):
    for move in moves:
        view = server.answer({"move": move})
        while view["turn"] == "agent":
            view = server.answer({"do": "reply"})
    return view


def test_a_game_is_played_to_its_end_taken_back_and_handed_over(against_a_bot):
    with open_server(against_a_bot, seat="1") as server:
        view = play(server, 6, 7)
        assert view["board"]["cells"] == [[-1, -1, 0], [0, 0, 0], [1, 1, 0]]
        policy, planes = rollick.load(against_a_bot), np.array(view["board"]["cells"])[..., None] == [1, -1]
        chances = policy.probabilities({"observation": planes, "action_mask": ~planes.any(2).ravel()})
        assert [move["chance"] for move in view["moves"]] == pytest.approx(chances[[2, 3, 4, 5, 8]])
        assert server.answer({"move": 0})["error"] == "That move is not legal now."
        won = play(server, 8)
        assert (won["turn"], won["returns"], won["board"]["cells"][2]) == ("over", [1, -1], [1, 1, 1])
        assert server.answer({"do": "undo"}) == view
        assert server.answer({"do": "swap"})["turn"] == "agent"
        assert server.answer({"do": "restart"})["log"] == []


@pytest.mark.heavy
def test_a_stronger_agent_searches_and_finds_the_win(tmp_path):
    with open_server(trained(tmp_path, TIC_TAC_TOE, self_play=True)) as server:
        for move in (6, 0, 7, 4):
            server.answer({"move": move})
            server.answer({"do": "swap"})
        server.answer({"do": "swap"})
        assert server.answer({"strength": 256})["strength"] == 256
        assert server.answer({"do": "reply"})["returns"] == [1, -1]


def test_a_recurrent_agent_thinks_the_same_after_an_undo_and_has_no_search(tmp_path):
    with open_server(trained(tmp_path, "classic/tictactoe-v3", memory="gru", memory_size=4)) as server:
        view = play(server, 4)
        play(server, view["moves"][0]["index"])
        assert server.answer({"do": "undo"}) == view
        assert (view["board"]["cells"][1][1], view["strengths"]) == (1, [-1, 0])


def test_a_game_with_secrets_shows_only_the_persons_own(tmp_path):
    pytest.importorskip("pyspiel")
    with open_server(trained(tmp_path, "openspiel:kuhn_poker"), seat="2") as server:
        assert server.answer({})["drawing"] is None
        view = server.answer({"do": "reply"})
        assert [move["name"] for move in view["moves"]] == ["Pass", "Bet"]
        assert view["drawing"]["text"] in [card + move for card in "012" for move in "pb"]
        assert list(view["log"][0]) == ["seat", "name"]


def test_openspiels_grid_games_get_a_board_with_their_moves_on_it(tmp_path):
    pytest.importorskip("pyspiel")
    with open_server(trained(tmp_path / "four", "openspiel:connect_four")) as server:
        server.answer({"move": 2})
        board = server.answer({"do": "swap"})["board"]
        assert np.argwhere(board["cells"]).tolist() == [[5, 2]]
        assert (board["cells"][5][2], board["places"][4][2], board["places"][5][:3]) == (1, 2, [0, 1, -1])
    with open_server(trained(tmp_path / "hex", "openspiel:hex(board_size=3)")) as server:
        for move in (0, 2, 3, 5, 6):
            server.answer({"move": move})
            view = server.answer({"do": "swap"})
        assert (view["turn"], view["board"]["cells"]) == ("over", [[1, 0, -1], [1, 0, -1], [1, 0, 0]])
        assert view["board"]["hexagonal"]


def test_a_piece_that_moves_has_a_square_to_leave_and_one_to_reach(tmp_path):
    pytest.importorskip("pyspiel")
    with open_server(trained(tmp_path, BREAKTHROUGH)) as server:
        view = server.answer({})
        assert view["board"]["cells"] == [[1] * 4] * 2 + [[0] * 4] * 2 + [[-1] * 4] * 2
        names = {move["index"]: move["name"] for move in view["moves"]}
        slides = {slide["index"]: (*slide["from"], *slide["to"]) for slide in view["board"]["slides"]}
        assert names == {move: f"{'abcd'[x]}{6 - y}{'abcd'[b]}{6 - a}" for move, (y, x, a, b) in slides.items()}


def test_only_this_machines_own_page_is_answered(against_a_bot):
    def status(method, path, body=None, **headers):
        with closing(http.client.HTTPConnection(*server.server_address)) as connection:
            connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
            return connection.getresponse().status

    with serving(against_a_bot) as server:
        assert server.server_address[0] == "127.0.0.1"
        assert [status("GET", path) for path in ("/", "/page.js", "/../game.py")] == [200, 200, 404]
        assert status("GET", "/", Host="elsewhere.example") == 404
        bodies = json.dumps({"move": "x"}), "[1", "3"
        assert [status("POST", "/game", body, Content_Type="application/json") for body in bodies] == [200, 400, 400]
        assert status("POST", "/game", "{}", Content_Type="text/plain") == 403
        assert "Cannot listen on port" in command("play", against_a_bot, "--web", "--port", server.server_port)[2]


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("chromium"), reason="It needs Chromium.")
def test_in_a_browser_clicks_play_on_a_board_and_on_buttons(against_a_bot, tmp_path):
    def says(words):
        page.wait_for(f"document.getElementById('status')?.textContent.includes('{words}') && !waiting")

    with browser(tmp_path / "profile") as page:
        with serving(against_a_bot, seat="1") as server:
            page.open(server.url)
            for square in "789":
                says("Your move")
                page.click(f"[aria-label='{square}']")
            says("You win")
            page.click("#undo")
            says("Your move")
            assert page.value("document.querySelectorAll('.piece').length") == 4
        names = ["<img src=x>", "one", "two", "three"][: Auction().action_space("left").n]
        with serving(trained(tmp_path, "support.games:Auction", action_names=names)) as server:
            page.open(server.url)
            says("You are left")
            assert page.value("document.querySelector('#moves button').firstChild.textContent") == names[0]
            page.click("#moves button")
            page.wait_for("document.querySelectorAll('#log li').length == 2")
        if importlib.util.find_spec("pyspiel"):
            with serving(trained(tmp_path / "slides", BREAKTHROUGH)) as server:
                page.open(server.url)
                says("You are player_0")
                page.click("[aria-label='The piece at 1,0']")
                page.click("[aria-label='a5b4']")
                page.wait_for("view.board.cells[2][1] == 1")
        assert page.errors == []
