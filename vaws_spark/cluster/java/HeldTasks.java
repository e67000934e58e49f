package vaws;

import java.util.*;
import org.apache.spark.*;
import org.apache.spark.api.python.PythonAccumulatorV2;
import org.apache.spark.api.python.PythonUtils;
import org.apache.spark.scheduler.*;

/** Spark's task bookkeeping without its placement, retries and speculation. */
class HeldTasks extends TaskSetManager {
  final Board board;
  final Set unfinished = new HashSet();
  final List withheld = new ArrayList();
  final java.util.concurrent.atomic.AtomicLong compared = new java.util.concurrent.atomic.AtomicLong();

  HeldTasks(Board board, TaskSet tasks) {
    super(board.spark, tasks, 1, scala.Option.empty(), new org.apache.spark.util.SystemClock());
    this.board = board;
    unfinished.addAll(board.indexOfPartition.values());
  }

  public void addPendingTask(int index, boolean resolveRacks, boolean speculatable) {}

  public boolean checkSpeculatableTasks(long minimumMillis) { return false; }

  public boolean isSchedulable() { return !isZombie(); }

  /** Floats that came to be compared are not kept, so they do not add up to the limit on results. */
  public boolean canFetchMoreResults(long bytes) { return super.canFetchMoreResults(bytes - compared.getAndSet(0)); }

  /** Spark offers a free slot. The executor gets the next order in its name, or nothing. */
  public scala.Option dequeueTaskHelper(
      String executor, String host, scala.Enumeration.Value locality, boolean speculative) {
    Deque waiting = (Deque) board.waitingByExecutor.get(executor);
    if (waiting == null || waiting.isEmpty()) return scala.Option.empty();
    Board.Order order = (Board.Order) waiting.poll();
    Properties properties = (Properties) taskSet().properties().clone();
    properties.setProperty("vaws.flags", order.flags);
    tasks()[order.index.intValue()].localProperties_$eq(properties);
    // Spark launches it there, under the next task id, before it lets go of the lock.
    board.runningByTask.put(Long.valueOf(board.spark.nextTaskId().get()), order);
    return scala.Option.apply(new scala.Tuple3(order.index, locality, Boolean.FALSE));
  }

  public void handleSuccessfulTask(long task, DirectTaskResult result) {
    Board.Order order = (Board.Order) board.runningByTask.remove(Long.valueOf(task));
    if (order == null) return;
    List metrics = new ArrayList();
    for (Iterator i = Scheduler.each(result.accumUpdates()); i.hasNext();) {
      Object update = i.next();
      if (update instanceof PythonAccumulatorV2) {  // not yet verified, so kept from Spark
        for (Object pickled : (List) ((PythonAccumulatorV2) update).value()) {
          board.emit(order.ticket, "update", (byte[]) pickled);
        }
      } else {
        metrics.add(update);
      }
    }
    scala.Tuple2 output = (scala.Tuple2) result.value(null);
    for (byte[] frame : (byte[][]) output._1()) if (frame.length > 0 && frame[0] == 'V') compared.addAndGet(frame.length);
    board.emitFrames(order.ticket, task, (byte[][]) output._1());
    if (output._2() != null) {
      String executor = ((TaskInfo) taskInfos().apply(Long.valueOf(task))).executorId();
      ((Shuffle) board.destination).offer(task, executor, (MapStatus) output._2());
    }
    board.emit(order.ticket, "done", String.valueOf(task));

    // Spark ends a job once each partition has one success, so the last one's wait for finish().
    Ending ending = end(task, TaskState.FINISHED(), Success$.MODULE$, metrics, result.metricPeaks());
    if (unfinished.size() == 1 && unfinished.contains(order.index) && !isZombie()) {
      withheld.add(ending);
    } else {
      unfinished.remove(order.index);
      ending.report();
    }
  }

  public void handleFailedTask(long task, scala.Enumeration.Value state, TaskFailedReason reason) {
    Board.Order order = (Board.Order) board.runningByTask.remove(Long.valueOf(task));
    if (order == null) return;
    board.failuresByTicket.put(order.ticket, reason);
    if (reason instanceof FetchFailed) {
      FetchFailed fetch = (FetchFailed) reason;
      List mappers = Collections.nCopies(fetch.mapIndex() < 0 ? 0 : 1, Integer.valueOf(fetch.mapIndex()));
      String complaint = Blocks.complaint(fetch.shuffleId(), mappers);
      board.emit(order.ticket, "failed", complaint + ": " + fetch.toErrorString());
      // Told the true reason, Spark would rerun this stage and its parents wherever it liked.
      reason = UnknownReason$.MODULE$;
    } else {
      String kind = reason.countTowardsTaskFailures() ? "failed" : "lost";
      board.emit(order.ticket, kind, reason.toErrorString());
    }
    end(task, state, reason, new ArrayList(), new long[0]).report();
  }

  /** Let the job succeed if every partition has run. */
  boolean finish() {
    isZombie_$eq(true);
    for (Object ending : withheld) ((Ending) ending).report();
    return !withheld.isEmpty();
  }

  Ending end(long task, scala.Enumeration.Value state, TaskEndReason reason, List metrics,
      long[] peaks) {
    Ending ending = new Ending();
    ending.info = (TaskInfo) taskInfos().apply(Long.valueOf(task));
    ending.info.markFinished(state, System.currentTimeMillis());
    ending.task = tasks()[ending.info.index()];
    ending.reason = reason;
    ending.metrics = metrics;
    ending.peaks = peaks;
    ending.jobs = board.spark.dagScheduler();
    removeRunningTask(task);
    if (isZombie() && runningTasks() == 0) board.spark.taskSetFinished(this);
    return ending;
  }

  static class Ending {
    DAGScheduler jobs;
    Task task;
    TaskInfo info;
    TaskEndReason reason;
    List metrics;
    long[] peaks;

    void report() { jobs.taskEnded(task, reason, null, PythonUtils.toSeq(metrics), peaks, info); }
  }
}
