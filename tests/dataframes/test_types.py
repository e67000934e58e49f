import pytest
from helpers import only_verified_jobs, rows, spark_before
from pyspark.ml.linalg import Vectors

import vaws_spark as vaws

STORABLE = {
    "numbers": "named_struct('b', tinyint(id), 's', smallint(id), 'f', float(id / 3))",
    "flag": "id % 2 = 0",
    "small": "cast(id / 7 AS decimal(9, 4))",
    "large": "cast(id * 1e25 / 7 AS decimal(38, 10))",
    "odd": "array(double('NaN'), -0.0d, double('inf'), id / 3)[id % 4]",
    "day": "date_add(date '1500-01-01', int(id) * 40000)",
    "instant": "timestamp_micros(id * 1234567890123 - 5)",
    "clock": "timestamp_ntz '2024-03-31 02:30:00.000001'",
    "span": "make_dt_interval(int(id), 1, 2, 3.000004)",
    "bytes": "unhex(repeat('00ff', int(id)))",
    "text": "repeat('é\\u0000😀', int(id))",
    "nested": "map(id, array(named_struct('a.b', array(id, null), 'x', double('NaN')), null))",
}
OTHERS = {"nothing": "null", "empty": "array()"}
if not spark_before("4.0"):
    STORABLE["document"] = "parse_json(concat('{\"a\": [', id, ', null, 1.5]}'))"
    OTHERS["tongue"] = "string(id) COLLATE UNICODE_CI"


def frame(spark, expressions):
    """Every fifth row is all null."""
    columns = [f"if(id % 5 = 4, null, {text}) `{name}`" for name, text in expressions.items()]
    return spark.range(0, 12, 1, 3).selectExpr(*columns)


def test_every_type_survives_shuffles_and_caches(spark):
    plain = frame(spark, {**STORABLE, **OTHERS})
    verified = vaws.verify(plain).repartition(3).cache().repartition(1)
    assert verified.schema == plain.schema
    assert rows(verified) == rows(plain)


def test_intervals_that_python_cannot_hold_survive(spark):
    plain = frame(
        spark, {"months": "make_ym_interval(int(id), 3)", "mixed": "make_interval(1, 2, 3)"}
    )
    as_text = "string(months)", "string(mixed)"
    verified = vaws.verify(plain).repartition(2).localCheckpoint().selectExpr(*as_text)
    assert rows(verified) == rows(plain.selectExpr(*as_text))


def test_every_type_survives_a_dispute(spark, control, vaws_faults):
    """A dispute takes each row apart, to make it canonical and to describe it."""
    plain = frame(spark, {**STORABLE, **OTHERS})
    liars = vaws_faults.inject("alter")
    assert rows(vaws.verify(plain).repartition(15)) == rows(plain)
    assert control.excluded <= liars


def test_every_type_survives_a_write(spark, tmp_path, set_conf):
    for kind in "datetime", "int96":  # the default from Spark 4 on
        set_conf(f"spark.sql.parquet.{kind}RebaseModeInWrite", "CORRECTED")
    plain = frame(spark, {**STORABLE, "months": "make_ym_interval(int(id), 3)"})
    vaws.verify(plain).write.parquet(tmp_path / "out")
    stored = spark.read.parquet(str(tmp_path / "out"))
    assert stored.dtypes == plain.dtypes
    assert rows(stored.drop("months")) == rows(plain.drop("months"))


def test_ml_vectors_survive(spark, tmp_path):
    vectors = [(Vectors.dense(1, 2),), (Vectors.sparse(9, {3: 0.5}),), (None,)]
    plain = spark.createDataFrame(vectors, ["features"])
    assert rows(vaws.verify(plain).repartition(2)) == rows(plain)
    vaws.verify(plain).write.parquet(tmp_path / "out")
    assert rows(spark.read.parquet(str(tmp_path / "out"))) == rows(plain)


def test_duplicate_and_dotted_names_survive(spark):
    plain = spark.range(3).selectExpr("id a", "-id a", "id * 2 `b.c`", "id `x``y`")
    verified = vaws.verify(plain).repartition(2).cache()
    assert verified.columns == ["a", "a", "b.c", "x`y"]
    assert rows(verified) == rows(plain)
    assert rows(verified.select("`b.c`")) == rows(plain.select("`b.c`"))


@pytest.mark.parametrize("arrow", ["true", "false"])
@pytest.mark.parametrize("condition", ["true", "length(text) > 99"])
def test_pandas_and_arrow_get_what_plain_spark_gives(spark, sc, set_conf, arrow, condition):
    set_conf("spark.sql.execution.arrow.pyspark.enabled", arrow)
    names = "flag", "large", "instant", "clock", "span", "bytes", "text"
    plain = frame(spark, {name: STORABLE[name] for name in names}).where(condition)
    for convert in {"toArrow", "toPandas"} & set(dir(plain)):
        with only_verified_jobs(sc):
            converted = getattr(vaws.verify(plain), convert)()
        assert converted.equals(getattr(plain, convert)())


def test_rows_without_columns_are_counted(spark):
    assert len(vaws.verify(spark.range(5).select()).repartition(2).collect()) == 5


@pytest.mark.skipif(spark_before("4.0"), reason="its pyspark.testing needs NumPy 1")
def test_assert_data_frame_equal_takes_one(spark):
    from pyspark.testing import assertDataFrameEqual

    assertDataFrameEqual(vaws.verify(spark.range(3)), spark.range(3))
    with pytest.raises(AssertionError):
        assertDataFrameEqual(spark.range(4), vaws.verify(spark.range(3)))
