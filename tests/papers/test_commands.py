from benchmarks import papers_kbe, papers_local


def cells(output, row):
    line = next(line for line in output.splitlines() if line.startswith(f"| {row} "))
    return [cell.strip() for cell in line.split("|")[2:-1]]


def test_kbe_command(shared, capsys):
    papers_kbe.main(f"{shared} --quick --sets boston --only kbe knn ridge".split())
    output = capsys.readouterr().out
    kbe, osm = ([float(cell.split()[0]) for cell in cells(output, row)] for row in ("kbe", "osm"))
    assert all(0 < oracle < routed < 1 for oracle, routed in zip(osm, kbe, strict=True))
    assert cells(output, "- (hme-el-1)") == ["- (0.322)", "- (0.210)", "- (0.162)"]


def test_local_command(shared, capsys):
    papers_local.main(f"{shared} --quick --sets pendigits --only bagging heterogeneous".split())
    output = capsys.readouterr().out
    local, unweighted = (
        float(cells(output, f"heterogeneous {row}")[0].split()[0])
        for row in ("local", "unweighted")
    )
    assert unweighted < 95 < local
    assert cells(output, "sage") == ["- (99.53)"]
