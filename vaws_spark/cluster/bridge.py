"""Installing our code in a running application: the Java, and the package for Python workers."""

import sys
import zipfile
from pathlib import Path
from typing import Any, cast

from py4j.protocol import Py4JJavaError
from pyspark import RDD, SparkContext
from pyspark.java_gateway import local_connect_and_auth
from pyspark.serializers import NoOpSerializer, Serializer

from vaws_spark.cluster.runtime import SUPPORTED, require_supported
from vaws_spark.errors import ClusterError
from vaws_spark.worker.task import Compute

_PACKAGE = Path(__file__).parents[1]
_JAVA = Path(__file__).with_name("java")


class Bridge:
    """One for each SparkContext. `scheduler` is the instance of `java/Scheduler.java`."""

    def __init__(self, sc: SparkContext) -> None:
        require_supported(sc.version)
        self.sc: Any = sc
        self._jvm: Any = cast(Any, sc._jvm)
        self._loader = self.sc._jsc.getClass().getClassLoader()
        self._workshop = Path(self.sc._temp_dir)
        self.shows_progress = sc.getConf().get("spark.ui.showConsoleProgress") == "true"
        self.scheduler = self.install(_JAVA, "vaws.Scheduler")
        self._ship_package()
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
        tracker = self.scheduler.shuffles()
        if exists := shuffle_id < 2**31 and bool(tracker.containsShuffle(shuffle_id)):
            tracker.unregisterAllMapAndMergeOutput(shuffle_id)
        return exists

    def install(self, sources: Path, main: str) -> Any:
        """Compile a directory of Java, ship it, and return an instance of its main class."""
        jvm, jar = self._jvm, self._compile(sources)
        self.sc._jsc.addJar(jar.as_uri())
        urls = self._array(jvm.java.net.URL, [jvm.java.net.URL(jar.as_uri())])
        self._loader = jvm.java.net.URLClassLoader(urls, self._loader)
        (constructor,) = self._loader.loadClass(main).getConstructors()
        return constructor.newInstance(self._array(jvm.java.lang.Object, [self.sc._jsc.sc()]))

    def install_sql(self) -> Any:
        """The instance of `java/sql/Sql.java`."""
        return self.install(_JAVA / "sql", "vaws.sql.Sql")

    def _compile(self, sources: Path) -> Path:
        """Compile with Spark's own Janino, against the very Spark and Scala that are running."""
        jvm, build = self._jvm, self._workshop / f"vaws-{sources.name}"
        build.mkdir(exist_ok=True)
        files = []
        for source in sorted(sources.glob("*.java")):
            (build / source.name).write_text(self._for_this_spark(source.read_text()))
            files.append(jvm.java.io.File(str(build / source.name)))
        janino = jvm.org.codehaus.janino
        compiler = janino.Compiler()
        # It reads Spark's class files, since some classes of Spark 4.3 fail under reflection.
        resources = jvm.org.codehaus.commons.compiler.util.resource.ResourceFinders
        java_itself = janino.ClassLoaderIClassLoader(
            jvm.java.lang.ClassLoader.getPlatformClassLoader()
        )
        classes = resources.fromClassLoader(self._loader)
        compiler.setIClassLoader(janino.ResourceFinderIClassLoader(classes, java_itself))
        compiler.setDestinationDirectory(jvm.java.io.File(str(build)), True)
        try:
            compiler.compile(self._array(jvm.java.io.File, files))
        except Py4JJavaError as error:
            raise ClusterError(
                f"The private classes of this Spark, {self.sc.version}, are not those of a release "
                f"that vaws-spark knows. Upgrade vaws-spark, or use an unmodified {SUPPORTED}. "
                f"({error.java_exception})"
            ) from error
        return _archive(build.with_suffix(".jar"), build, list(build.rglob("*.class")))

    def _for_this_spark(self, java: str) -> str:
        """Spark 3.5 has these classes in other packages."""
        if self.sc.version.startswith("3."):
            java = java.replace("spark.sql.classic.", "spark.sql.")
            if self._jvm.scala.util.Properties.versionNumberString().startswith("2.12"):
                java = java.replace("scala.collection.immutable.Seq", "scala.collection.Seq")
        return java

    def _ship_package(self) -> None:
        """Executors run only `worker/`, but a user's module may import the rest when it loads."""
        modules = list(_PACKAGE.rglob("*.py"))
        search_path = sys.path.copy()
        archive = _archive(self._workshop / "vaws-spark.zip", _PACKAGE.parent, modules)
        self.sc.addPyFile(str(archive))
        sys.path[:] = search_path  # the driver keeps to its installed copy

    def _array(self, element: Any, items: list[Any]) -> Any:
        array = self.sc._gateway.new_array(element, len(items))
        for index, item in enumerate(items):
            array[index] = item
        return array


def require_running(sc: SparkContext) -> None:
    if sc._jsc is None:
        raise ClusterError("This SparkContext has been stopped. Start a new session.")


def hadoop_settings(owner: Any) -> Any:
    """The Hadoop configuration of a session, or else of a context."""
    if isinstance(owner, SparkContext):
        return cast(Any, owner)._jsc.hadoopConfiguration()
    return owner._jsparkSession.sessionState().newHadoopConf()


def read_served(served: Any) -> list[bytes]:
    """What the JVM serves on a local socket, given its address and secret."""
    stream, connection = local_connect_and_auth(served[0], served[1])
    with connection, stream:
        connection.settimeout(None)
        return list(NoOpSerializer().load_stream(stream))


def _archive(path: Path, root: Path, files: list[Path]) -> Path:
    with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
        for file in files:
            archive.write(file, file.relative_to(root))
    return path
