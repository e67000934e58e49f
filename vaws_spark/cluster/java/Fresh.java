package vaws;

import java.util.*;
import org.apache.spark.*;
import org.apache.spark.api.python.PythonFunction;
import org.apache.spark.api.python.PythonRDD;
import org.apache.spark.rdd.RDD;

/** Runs on executors. Computes its parent, in another Python process if the order asks for one. */
class Fresh extends RDD {
  static final long serialVersionUID = 1;

  final RDD parent;

  Fresh(RDD parent) {
    super(parent, Shuffle.BYTES);
    this.parent = parent;
  }

  public Partition[] getPartitions() { return parent.partitions(); }

  public scala.collection.Iterator compute(Partition partition, TaskContext context) {
    char process = context.getLocalProperty("vaws.flags").charAt(0);
    if (process != '0') {
      // Spark starts one Python daemon for each environment. This task has its own copy of the RDDs.
      List functions = new ArrayList();
      if (parent instanceof Equipped) functions.addAll(((Equipped) parent).pythonFunctions());
      for (Object step : new Lineage(parent).rdds) {
        if (step instanceof PythonRDD) functions.add(Scheduler.read(PythonRDD.class, "func", step));
      }
      for (Object function : functions) {
        ((PythonFunction) function).envVars().put("VAWS_PROCESS", String.valueOf(process));
      }
    }
    return parent.iterator(partition, context);
  }
}
