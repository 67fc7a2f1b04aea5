"""What the tests do on a real Ray cluster. Each prints JSON, and is run only through `in_isolation`."""

import json
import os
import socket
import sys

import psutil

import rollick
from rollick.errors import RollickError

CUE = {"env": "support.toys:Cue", "net_arch": [16], "n_envs": 4, "n_steps": 16, "n_epochs": 2, "learning_rate": 1e-2}


def lose_a_node():
    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
    doomed = cluster.add_node(num_cpus=1)
    with rollick.Trainer(collectors=2, ray=cluster.address, report_every=64, **CUE) as trainer:
        nodes = {actor["Address"]["NodeID"] for actor in ray._private.state.actors().values()}
        before = trainer.train(64)
        cluster.remove_node(doomed, allow_graceful=False)
        # A collector outlives its node by a second or two, which is time for thousands of steps.
        while trainer.train(trainer.steps + 64).metrics["collectors/live"] == 2:
            pass
        alone = trainer.train(trainer.steps + 1000)
        cluster.add_node(num_cpus=1)
        while trainer.train(trainer.steps + 64).metrics["collectors/live"] < 2:
            ray.wait(list(trainer.stage._workers._opening.values()))
        after = trainer.train(trainer.steps + 1000)
    cluster.shutdown()
    return {"nodes": len(nodes), "reports": [report.metrics for report in (before, alone, after)]}


def local_cluster():
    with rollick.Trainer(collectors=2, out="run", remote_evaluation=True, **CUE) as trainer:
        trainer.train(2000)
        listening = {each.laddr.ip for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN}
    with rollick.Trainer.resume("run") as trainer:
        return {"listening": sorted(listening), "exact": trainer.session.exact, "score": trainer.evaluate().mean_return}


def imported_first():
    del os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
    import ray

    def outward_address(*_):
        raise AssertionError("Ray looked for the machine's outward address.")

    ray._private.services.node_ip_address_from_perspective = outward_address
    with rollick.Trainer(collectors=1, **CUE) as trainer:
        trainer.train(64)
        listening = {each.laddr.ip for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN}
        mode = ray._raylet.get_authentication_mode()
        return {"listening": sorted(listening), "token": mode == ray._raylet.AuthenticationMode.TOKEN}


def failing_environment():
    try:
        with rollick.Trainer(
            "support.toy_envs:Fragile", env_kwargs={"how": "raise"}, n_envs=4, collectors=2
        ) as trainer:
            trainer.train(100)
    except RollickError as error:
        return {"error": str(error), "cause": str(error.__cause__)}


def wrong_addresses():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        with socket.create_server(("127.0.0.1", 0)) as closed:
            ports = [closed.getsockname()[1], silent.getsockname()[1]]
        errors = []
        for address in (*(f"127.0.0.1:{port}" for port in ports), "127.0.0.1"):
            try:
                rollick.Trainer(collectors=2, ray=address, **CUE)
            except rollick.UsageError as error:
                errors.append(str(error))
    return errors


def own_tuner():
    import ray
    from ray import tune

    from rollick.tuning.search import trainable

    ray.init("local", num_cpus=1, include_dashboard=False)
    results = tune.Tuner(
        trainable(CUE | {"steps": 2048, "eval_episodes": 30}, checks=2),
        param_space={"learning_rate": tune.grid_search([0.0, 1e-2])},
        tune_config=tune.TuneConfig(metric="score", mode="max", reuse_actors=True),
        run_config=tune.RunConfig(storage_path=os.getcwd(), verbose=0),
    ).fit()
    best = results.get_best_result()
    policy = rollick.load(f"{best.checkpoint.path}/seed-1000")
    return {"config": best.config, "steps": best.metrics["steps"], "action": int(policy.act([0.0, 0.0, 1.0, 1.0]))}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
