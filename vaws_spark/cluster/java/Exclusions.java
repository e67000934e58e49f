package vaws;

import java.util.*;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.*;

/** Entries in Spark's exclude list that never expire and never count against a host. */
public class Exclusions {
  final SparkContext sc;
  final TaskSchedulerImpl spark;

  Exclusions(SparkContext sc, TaskSchedulerImpl spark) {
    this.sc = sc;
    this.spark = spark;
  }

  public boolean enabled() { return spark.healthTrackerOpt().isDefined(); }

  HealthTracker list() { return (HealthTracker) spark.healthTrackerOpt().get(); }

  boolean bars(String executor, String host) {
    return enabled() && (list().isExecutorExcluded(executor) || list().isNodeExcluded(host));
  }

  public void setExecutor(String executor, String host, boolean excluded) {
    synchronized (spark) {
      // Spark excludes a host once it counts two excluded executors there.
      scala.Option counted = list().nodeToExcludedExecs().get(host);
      if (counted.isDefined()) ((scala.collection.mutable.HashSet) counted.get()).remove(executor);
      if (excluded) {
        list().executorIdToExcludedStatus().put(executor, new ExcludedExecutor(host, Long.MAX_VALUE));
        post(new SparkListenerExecutorExcluded(System.currentTimeMillis(), executor, 0));
      } else {
        list().executorIdToExcludedStatus().remove(executor);
        post(new SparkListenerExecutorUnexcluded(System.currentTimeMillis(), executor));
      }
    }
    spark.backend().reviveOffers();
  }

  public void setHost(String host, boolean excluded) {
    synchronized (spark) {
      if (excluded) {
        list().nodeIdToExcludedExpiryTime().put(host, Long.valueOf(Long.MAX_VALUE));
        post(new SparkListenerNodeExcluded(System.currentTimeMillis(), host, 0));
      } else {
        list().nodeIdToExcludedExpiryTime().remove(host);
        post(new SparkListenerNodeUnexcluded(System.currentTimeMillis(), host));
      }
      // The copy that YARN reads, to stop asking for containers on these hosts.
      Object hosts = list().nodeIdToExcludedExpiryTime().keys();
      ((AtomicReference) Scheduler.read(HealthTracker.class, "_excludedNodeList", list()))
          .set(((scala.collection.Iterable) hosts).toSet());
    }
    spark.backend().reviveOffers();
  }

  void post(SparkListenerEvent event) { sc.listenerBus().post(event); }
}
