"""Installing our code in a running application: the Java, and the package for Python workers."""

import sys
import zipfile
from pathlib import Path
from typing import Any, cast

from pyspark import RDD, SparkContext
from pyspark.serializers import NoOpSerializer, Serializer

from vaws_spark.errors import ClusterError
from vaws_spark.worker.task import Compute

_PACKAGE = Path(__file__).parents[1]


class Bridge:
    """One for each SparkContext. `scheduler` is the instance of `java/Scheduler.java`."""

    def __init__(self, sc: SparkContext) -> None:
        self.sc: Any = sc
        self._jvm: Any = cast(Any, sc._jvm)
        workshop = Path(self.sc._temp_dir)
        jar = self._compile(workshop)
        self.sc._jsc.addJar(jar.as_uri())
        self.scheduler = self._instantiate(jar)
        self._ship_package(workshop)
        self._python_rdd = self._jvm.PythonRDD
        self._python_function = self._jvm.SimplePythonFunction

    @property
    def is_stopped(self) -> bool:
        return self.sc._jsc is None

    def python_rdd(
        self, parent: Any, compute: Compute, serializer: Serializer, *, keeps_layout: bool = False
    ) -> RDD[Any]:
        """Like `parent.mapPartitionsWithIndex(compute)`, but pickled now, and never profiled."""
        sc = self.sc
        prepare = sys.modules[RDD.__module__]._prepare_for_python_RDD
        command, broadcasts, environment, includes = prepare(
            sc, (compute, None, parent._jrdd_deserializer, serializer)
        )
        if not environment["PYTHONHASHSEED"].isdigit():
            environment = {**environment, "PYTHONHASHSEED": "0"}
        function = self._python_function(
            bytearray(command),
            environment,
            includes,
            sc.pythonExec,
            sc.pythonVer,
            broadcasts,
            sc._javaAccumulator,
        )
        mapped = self._python_rdd(parent._jrdd.rdd(), function, keeps_layout, False)
        return RDD(mapped.asJavaRDD(), sc, serializer)

    def bytes_rdd(self, java_rdd: Any) -> RDD[bytes]:
        return RDD(java_rdd.toJavaRDD(), self.sc, NoOpSerializer())

    def layout(self, partitions: int, function_id: int) -> Any:
        """The mark by which the JVM knows that two RDDs are partitioned alike."""
        return self._jvm.PythonPartitioner(partitions, function_id)

    def forget_plain_shuffle(self, shuffle_id: int) -> bool:
        """Have the next job that needs a plain shuffle compute it again, if there is such a one."""
        tracker = self.sc._jsc.sc().env().mapOutputTracker()
        if exists := shuffle_id < 2**31 and bool(tracker.containsShuffle(shuffle_id)):
            tracker.unregisterAllMapAndMergeOutput(shuffle_id)
        return exists

    def _compile(self, workshop: Path) -> Path:
        """Compile with Spark's own Janino, against the very Spark and Scala that are running."""
        jvm, classes = self._jvm, workshop / "vaws-classes"
        janino = jvm.org.codehaus.janino
        compiler = janino.Compiler()
        compiler.setIClassLoader(janino.ClassLoaderIClassLoader(self._spark_class_loader()))
        compiler.setDestinationDirectory(jvm.java.io.File(str(classes)), True)
        sources = sorted(Path(__file__).with_name("java").glob("*.java"))
        compiler.compile(self._array(jvm.java.io.File, [jvm.java.io.File(str(s)) for s in sources]))
        return _archive(workshop / "vaws-spark.jar", classes, list(classes.rglob("*.class")))

    def _instantiate(self, jar: Path) -> Any:
        jvm = self._jvm
        urls = self._array(jvm.java.net.URL, [jvm.java.net.URL(jar.as_uri())])
        loader = jvm.java.net.URLClassLoader(urls, self._spark_class_loader())
        (constructor,) = loader.loadClass("vaws.Scheduler").getConstructors()
        return constructor.newInstance(self._array(jvm.java.lang.Object, [self.sc._jsc.sc()]))

    def _ship_package(self, workshop: Path) -> None:
        """Executors run only `worker/`, but a user's module may import the rest when it loads."""
        modules = list(_PACKAGE.rglob("*.py"))
        search_path = sys.path.copy()
        self.sc.addPyFile(str(_archive(workshop / "vaws-spark.zip", _PACKAGE.parent, modules)))
        sys.path[:] = search_path  # the driver keeps to its installed copy

    def _spark_class_loader(self) -> Any:
        return self.sc._jsc.getClass().getClassLoader()

    def _array(self, element: Any, items: list[Any]) -> Any:
        array = self.sc._gateway.new_array(element, len(items))
        for index, item in enumerate(items):
            array[index] = item
        return array


def require_running(sc: SparkContext) -> None:
    if sc._jsc is None:
        raise ClusterError("This SparkContext has been stopped. Start a new session.")


def _archive(path: Path, root: Path, files: list[Path]) -> Path:
    with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
        for file in files:
            archive.write(file, file.relative_to(root))
    return path
