from benchmarks import serve_kills


def test_kills_under_load_leave_the_model_of_an_unbroken_run(tmp_path):
    killed, calm = tmp_path / "killed", tmp_path / "calm"
    n_requests, _ = serve_kills.with_kills(killed, 3, seed=1)
    serve_kills.unbroken(calm, n_requests, seed=1)
    assert not serve_kills.differences(killed, calm)
    assert not [*tmp_path.glob("*.journal")]
