import numpy as np
import polars as pl
import pytest
from helpers import (
    GOLDEN,
    GOLDEN_OPTIONS,
    assert_refused,
    assert_same,
    cli,
    golden,
    long_frame,
    random_archive,
    random_arrays,
)
from pyarrow import parquet
from revision_layouts import quantile_archive

import fmx
from fmx.analyses.ensemble import tuning
from fmx.archive import catalog
from fmx.measures.smoothing import METHODS
from fmx.measures.tuning import priority_sample

KEYS = ["series", "model", "origin", "horizon"]
FIGURES = ("sev", "sfpc", "scrps")


def written(result):
    rows = result.forecasts().collect().drop_nulls("model")
    return rows.sort(pl.selectors.by_name(*KEYS, "quantile", "sample", require_all=False))


def alphas(archive, **options):
    return fmx.ensemble(archive, tune=True, **options).table("alphas")


@pytest.fixture
def path(tmp_path):
    quantile_archive(origins=40).write_parquet(tmp_path / "in.parquet")
    return tmp_path / "in.parquet"


@pytest.mark.parametrize("case", GOLDEN_OPTIONS)
def test_golden(case):
    archive, options = golden(case)
    expected = pl.read_parquet(GOLDEN / case / "expected" / "ensemble.forecasts.parquet")
    rows = written(fmx.ensemble(archive, truth=options["truth"]))
    assert_same(rows.select(expected.columns), expected.sort(KEYS), 1e-7)


def test_cumulative_never_looks_ahead():
    archive = long_frame(np.array([[[[0.0, 0], [1, 1], [2, 2]]]]))
    rows = written(fmx.ensemble(archive, method="cumulative"))
    assert rows["forecast"].to_list() == [0, 0, 0.5, 1, 1.5, 2]


@pytest.mark.parametrize("options", [*({"method": m} for m in METHODS), {"tune": True}])
def test_the_effect_is_the_volatility_of_what_is_written_and_no_forecast_is_lost(options):
    archive = quantile_archive(origins=30).filter(
        pl.col("model").is_null()
        | (pl.int_range(pl.len()) % 97 > 0) & ((pl.col("model") != "m3") | (pl.col("origin") > 25))
    )
    result = fmx.ensemble(archive, holdout=0.5, **options)
    effect = result.table().sort("model")
    assert effect["model"].to_list() == ["m0", "m1", "m2"]
    stages = {"before": fmx.inspect(archive, holdout=0.5), "after": result}
    for stage, source in stages.items():
        table = fmx.volatility(source.forecasts().collect()).table().sort("model")
        reported = effect.select(pl.col(f"{name}_{stage}").alias(name) for name in FIGURES)
        assert_same(reported, table.select(FIGURES))
    before, after = (written(source).drop("forecast") for source in stages.values())
    assert_same(before, after)


def test_interval_coverage_is_counted_on_the_written_quantiles():
    result = fmx.ensemble(quantile_archive(models=1), alpha=0.5)
    rows = written(result)
    low, high = (rows.filter(quantile=level) for level in (0.1, 0.9))
    inside = (low["forecast"] <= low["truth"]) & (low["truth"] <= high["forecast"])
    assert result.table()["coverage_after"].item() == pytest.approx(inside.mean())
    assert result.table()["coverage_before"].item() != pytest.approx(inside.mean())


def test_samples_move_with_their_mean_and_keep_their_spread():
    forecasts, _, _ = random_arrays(models=1)
    draws = [long_frame(forecasts + k).with_columns(sample=pl.lit(k + 1)) for k in (-1, 1)]
    rows = written(fmx.ensemble(pl.concat(draws), alpha=0.5)).drop_nulls("sample")
    centre = written(fmx.ensemble(long_frame(forecasts), alpha=0.5))["forecast"].to_numpy()
    np.testing.assert_allclose(
        rows["forecast"].to_numpy().reshape(-1, 2), centre[:, None] + [-1, 1]
    )


def test_methods_lists_each_beside_the_others():
    archive = fmx.load(random_archive(models=1))
    table = fmx.ensemble(archive, alpha=0.7).table("methods")
    assert table["method"].to_list() == [*["ewm"] * 3, *["partial"] * 3, *list(METHODS)[2:], "ewm"]
    assert table["alpha"].drop_nulls().to_list() == [0.1, 0.5, 0.9] * 2 + [0.7]
    for row in table.iter_rows(named=True):
        alone = fmx.ensemble(archive, **{key: row[key] for key in ("method", "alpha", "window")})
        assert row["sev_after"] == pytest.approx(alone.table()["sev_after"].item())


def test_it_pipes_into_volatility_without_truths(tmp_path):
    long_frame(random_arrays()[0]).write_csv(tmp_path / "feed.csv")
    first = cli("ensemble", tmp_path / "feed.csv", "-o", "-")
    assert "cuts sFPC" in first.stderr
    second = cli("volatility", "-", "--format", "csv", stdin=first.stdout_bytes)
    expected = fmx.ensemble(tmp_path / "feed.csv").table()["sfpc_after"]
    np.testing.assert_allclose(pl.read_csv(second.stdout_bytes)["sfpc"], expected)


def test_tuning_sees_validation_only_and_its_output_carries_the_split():
    forecasts, observed, _ = random_arrays(origins=40)
    result = fmx.ensemble(long_frame(forecasts, observed), tune=True)
    assert result.table()["sev_cut"].min() > 0.3
    assert set(written(result)["split"].drop_nulls()) == {"validation", "test"}
    forecasts[:, :, 20:] *= -3
    observed[:, 30:] += 50  # after the first test origin
    assert alphas(long_frame(forecasts, observed)).equals(result.table("alphas"))


def test_tuning_per_series_is_tuning_each_alone():
    shorter = (pl.col("series") == "s1") & (pl.col("origin").fill_null(99) < 15)
    pointless = (pl.col("series") == "s0") & pl.col("quantile").is_not_null()
    archive = quantile_archive(origins=40, models=2).filter(~shorter & ~pointless)
    together = alphas(archive, per_series=True)
    for series in ("s0", "s1"):
        alone = alphas(archive.filter(series=series))
        assert_same(together.filter(series=series).drop("series"), alone, 1e-6)


def test_tuning_does_not_depend_on_blocks_threads_or_memory(monkeypatch):
    archive = quantile_archive(origins=30, series=5, models=2)
    whole = alphas(archive)
    monkeypatch.setattr(catalog, "BLOCK_VALUES", 3000)
    assert len(fmx.load(archive).blocks) > 1
    assert alphas(archive, threads=1).equals(whole)
    assert alphas(archive, threads=3, memory="1MB").equals(whole)


def test_tables_do_not_depend_on_threads_or_memory():
    archive = quantile_archive(origins=30, series=5)
    for command in (fmx.volatility, fmx.ensemble):
        roomy, tight = command(archive, threads=1), command(archive, threads=3, memory="1MB")
        for name in roomy.tables:
            assert roomy.table(name).equals(tight.table(name))


def test_a_large_archive_is_tuned_on_a_seeded_sample_of_its_latest_origins(monkeypatch):
    monkeypatch.setattr(tuning, "SAMPLE_VALUES", 500)
    monkeypatch.setattr(tuning, "SERIES_VALUES", 75)
    archive = fmx.load(random_archive(series=30, origins=60, models=1))
    result = fmx.ensemble(archive, tune=True)
    assert "sample of 6 of 30 series" in str(result.notes) and "last 15" in str(result.notes)
    assert result.table()["sev_cut"].item() > 0.3
    assert alphas(archive).equals(result.table("alphas"))
    assert not alphas(archive, seed=1).equals(result.table("alphas"))


def test_a_priority_sample_is_unbiased():
    sizes = np.random.default_rng(0).lognormal(0, 2, 40)
    weights = np.array([priority_sample(sizes, 15, seed) for seed in range(2000)])
    assert ((weights > 0).sum(1) == 15).all()
    np.testing.assert_allclose(weights.mean(0), 1, atol=0.3)
    assert (weights @ sizes).mean() == pytest.approx(sizes.sum(), rel=0.01)


@pytest.mark.parametrize(
    ("name", "flags"),
    [("a.csv", []), ("a.parquet", ["--per-series"]), ("a.tsv.gz", []), ("a.arrow", [])],
)
def test_saved_alphas_give_the_same_forecasts(tmp_path, name, flags):
    names = {"m0": "=SUM(A1)", "m1": "06"}
    archive = quantile_archive(origins=30).with_columns(pl.col("model").replace(names))
    source, saved, first, second = (tmp_path / n for n in ("in.pq", name, "1.pq", "2.pq"))
    archive.write_parquet(source)
    assert cli("ensemble", source, "--tune", *flags, "--save-alphas", saved, "-o", first).stdout
    assert "saved alphas" in cli("ensemble", source, "--alphas", saved, "-o", second).stdout
    assert pl.read_parquet(first).drop("split").equals(pl.read_parquet(second))
    assert_refused(cli("ensemble", source, "--alphas", saved, "-o", saved), "also an input")


def test_what_saved_alphas_lack_is_left_alone_and_named():
    archive = random_archive(models=2)
    given = pl.DataFrame({"model": "m0", "horizon": [1, 2], "alpha": 0.5})
    result = fmx.ensemble(archive, alphas=given)
    changed = written(result).filter(
        pl.col("forecast") != written(fmx.inspect(archive))["forecast"]
    )
    assert set(changed.select("model", "horizon").rows()) == {("m0", 1), ("m0", 2)}
    assert "Not smoothed, with no saved alpha: model m1; horizon 3, 4, 5." in result.notes


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("model,alpha\nm0,0.5", "no horizon column"),
        ("model,horizon,alpha\nm0,1,0", "outside (0, 1]"),
        ("model,horizon,alpha\nm0,1,half", "Cannot read"),
        ("model,horizon,alpha\nm0,1,0.5\nm0,1,0.6", "two alphas"),
        ("model,horizon,alpha\nother,1,0.5", "no alpha for this archive"),
    ],
)
def test_a_bad_table_of_alphas_is_refused(path, text, phrase):
    path.with_name("a.csv").write_text(text)
    assert_refused(cli("ensemble", path, "--alphas", path.with_name("a.csv")), phrase)


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        *((f"--alpha {alpha}", "above 0 and at most 1") for alpha in (0, 1.5, -1, "nan")),
        ("--method mean --window 0", "--window is 0"),
        ("--method ewma", "Did you mean 'ewm'"),
        ("--tune --alpha 0.5", "both set the weights"),
        ("--tune --method median", "does not apply"),
        ("--tune --budget -1", "--budget is -1"),
        ("--budget 1%", "Add --tune"),
        ("--tune --holdout 0.97", "nothing to fit"),
    ],
)
def test_bad_options_are_refused(path, flags, phrase):
    assert_refused(cli("ensemble", path, *flags.split()), phrase)


def test_an_input_is_never_overwritten(path):
    for flag in ("-o", "--save-alphas"):
        assert_refused(cli("ensemble", path, flag, path), "also an input")


def test_an_interrupted_write_leaves_the_old_output_whole(path, monkeypatch):
    write = parquet.ParquetWriter.write_table

    def interrupted(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    output = path.with_name("out.parquet")
    assert cli("ensemble", path, "-o", output).exit_code == 0
    before = output.read_bytes()
    monkeypatch.setattr(parquet.ParquetWriter, "write_table", interrupted)
    assert cli("ensemble", path, "--alpha", 0.5, "-o", output).exit_code == 130
    assert output.read_bytes() == before
    assert set(path.parent.iterdir()) == {path, output}


def test_the_summary_gives_volatility_accuracy_coverage_and_the_dearest_horizon(tmp_path):
    forecasts, observed, truth = random_arrays(models=1)
    forecasts[..., 0] = truth[..., 0] + 0.01
    long_frame(forecasts, observed).write_csv(tmp_path / "sharp.csv")
    assert "Horizon 1 pays most" in " ".join(cli("ensemble", tmp_path / "sharp.csv").stdout.split())
    quantile_archive().write_csv(tmp_path / "quantiles.csv")
    text = " ".join(cli("ensemble", tmp_path / "quantiles.csv").stdout.split())
    assert "cuts sEV" in text and "changes sCRPS" in text and "80% interval covers" in text


@pytest.mark.parametrize("length", [2, 30, 45, 55])
def test_the_summary_drops_columns_before_it_wraps_a_name(tmp_path, length):
    archive = quantile_archive().with_columns(pl.col("model").str.pad_end(length, "x"))
    archive.write_csv(tmp_path / "long.csv")
    rows = cli("ensemble", tmp_path / "long.csv").stdout.splitlines()
    assert any(row.startswith("m0".ljust(length, "x") + " ") and row[-1] == "%" for row in rows)
    assert any(row.count("after") == 2 and "coverage" in row for row in rows) == (length == 2)
    assert max(map(len, rows)) <= 80


def test_it_has_no_note_about_the_scale_that_it_does_not_use():
    forecasts, observed, _ = random_arrays()
    archive = fmx.load(long_frame(forecasts, observed * 0 + 1))
    assert "scale" in str(fmx.volatility(archive).notes)
    assert "scale" not in str(fmx.ensemble(archive).notes)


@pytest.mark.parametrize("layout", ["long", "nixtla"])
@pytest.mark.parametrize("options", [{}, {"per_series": True}, {"tune": True}])
def test_writing_first_changes_no_bit_of_the_effect(monkeypatch, layout, options):
    monkeypatch.setattr(catalog, "BLOCK_VALUES", 300)
    steps = []
    archive = fmx.load(quantile_archive(), progress=lambda step, *_: steps.append(step))
    alone, after_writing = (fmx.ensemble(archive, **options) for _ in range(2))
    after_writing.forecasts(layout).collect()
    tables = [after_writing.table(name) for name in ("effect", "horizons")]
    assert "Measuring the effect" not in steps
    assert tables[0].equals(alone.table("effect")) and tables[1].equals(alone.table("horizons"))
    assert "Measuring the effect" in steps
