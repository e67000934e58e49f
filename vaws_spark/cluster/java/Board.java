package vaws;

import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.concurrent.*;
import java.util.function.BiConsumer;
import org.apache.spark.*;
import org.apache.spark.api.python.PythonRDD;
import org.apache.spark.api.python.PythonUtils;
import org.apache.spark.rdd.RDD;
import org.apache.spark.scheduler.*;
import org.apache.spark.util.CallSite;

/**
 * A Spark job whose tasks run only when and where Python orders, as often as it orders.
 * All state but the events is guarded by the task scheduler's lock.
 */
public class Board extends scala.runtime.AbstractFunction2 {
  static final int INLINE_BYTES = 256 << 10;  // Py4J is slow for more

  final Scheduler scheduler;
  final TaskSchedulerImpl spark;
  final Object destination;
  final String key = UUID.randomUUID().toString();
  final JobWaiter job;
  final BlockingQueue events = new LinkedBlockingQueue();
  final Map indexOfPartition = new HashMap();
  final Map waitingByExecutor = new HashMap();
  final Map runningByTask = new HashMap();
  final Map failuresByTicket = new HashMap();
  final Map bulkByTicket = new ConcurrentHashMap();
  volatile HeldTasks held;
  boolean starved;

  static class Order {
    String ticket, flags;
    Integer index;
  }

  Board(Scheduler scheduler, RDD rdd, Object destination, String partitions, String title,
      String note, String context) {
    this.scheduler = scheduler;
    this.spark = scheduler.spark;
    this.destination = destination;
    List ids = new ArrayList();
    for (String id : partitions.split(" ")) {
      indexOfPartition.put(id, Integer.valueOf(ids.size()));
      ids.add(Integer.valueOf(id));
    }
    // A copy carries the caller's job group, tags and pool, and leaves the original untouched.
    Properties properties = (Properties) scheduler.sc.getLocalProperties().clone();
    if (rdd instanceof Equipped) properties.putAll(((Equipped) rdd).localProperties());
    properties.setProperty(Scheduler.BOARD_KEY, key);
    properties.setProperty("vaws.context", context);
    String users = properties.getProperty("spark.job.description", "");
    properties.setProperty("spark.job.description", (users.isEmpty() ? "" : users + " | ") + title + ": " + note);
    scheduler.boards.put(key, this);
    job = spark.dagScheduler().submitJob(new Fresh(rdd), new Store(destination),
        PythonUtils.toSeq(ids), new CallSite(title, title), this, properties);
  }

  /** Spark's result handler, which sees only one result a partition. We use the events. */
  public Object apply(Object index, Object result) { return scala.runtime.BoxedUnit.UNIT; }

  TaskSetManager hold(TaskSet tasks) { return held = new HeldTasks(this, tasks); }

  void emit(String ticket, String kind, byte[] body) {
    events.add(new Object[] {ticket + " " + kind + " ", body});
  }

  void emit(String ticket, String kind, String body) {
    emit(ticket, kind, body.getBytes(StandardCharsets.UTF_8));
  }

  void emitFrames(String ticket, long task, byte[][] frames) {
    if (destination instanceof BiConsumer) {  // it takes the blocks, and Python the rest
      List blocks = new ArrayList(), rest = new ArrayList();
      for (byte[] frame : frames) (frame.length > 0 && frame[0] == 'B' ? blocks : rest).add(frame);
      ((BiConsumer) destination).accept(Long.valueOf(task), blocks);
      frames = (byte[][]) rest.toArray(new byte[0][]);
    }
    long bytes = 0;
    for (byte[] frame : frames) bytes += frame.length;
    if (bytes <= INLINE_BYTES) {
      for (byte[] frame : frames) emit(ticket, "frame", frame);
    } else {
      bulkByTicket.put(ticket, Arrays.asList(frames));
      emit(ticket, "bulk", "");
    }
  }

  /** Serve large frames as PySpark serves a collect: returns a local address and its secret. */
  public Object[] serveBulk(String ticket) {
    Iterator frames = ((List) bulkByTicket.remove(ticket)).iterator();
    return PythonRDD.serveIterator(scala.collection.JavaConverters.asScalaIterator(frames), "vaws");
  }

  /** Queue orders ("ticket partition executor flags;..."), then wait for events. Null once ended. */
  public String exchange(String orders, long millis) throws InterruptedException {
    if (!orders.isEmpty()) {
      synchronized (spark) {
        for (String text : orders.split(";")) queue(text.split(" "));
      }
      spark.backend().reviveOffers();
    }
    StringBuilder out = new StringBuilder();
    Object[] event = (Object[]) events.poll(millis, TimeUnit.MILLISECONDS);
    while (event != null) {
      out.append((String) event[0]).append(Base64.getEncoder().encodeToString((byte[]) event[1]));
      out.append(';');
      event = (Object[]) events.poll();
    }
    return ended() ? null : out.toString();
  }

  void queue(String[] fields) {
    Order order = new Order();
    order.ticket = fields[0];
    order.index = (Integer) indexOfPartition.get(fields[1]);
    order.flags = fields[3];
    if (!waitingByExecutor.containsKey(fields[2])) waitingByExecutor.put(fields[2], new ArrayDeque());
    ((Deque) waitingByExecutor.get(fields[2])).add(order);
  }

  /** Dynamic allocation adds executors for as long as some task set can run on none that it has. */
  public void setStarved(boolean now) {
    if (held == null || starved == now) return;
    starved = now;
    if (now) spark.dagScheduler().unschedulableTaskSetAdded(held.stageId(), held.taskSet().stageAttemptId());
    else spark.dagScheduler().unschedulableTaskSetRemoved(held.stageId(), held.taskSet().stageAttemptId());
  }

  /** Take back an order that has not started. */
  public boolean recall(String ticket) {
    synchronized (spark) {
      for (Object waiting : waitingByExecutor.values()) {
        for (Iterator i = ((Deque) waiting).iterator(); i.hasNext();) {
          if (((Order) i.next()).ticket.equals(ticket)) {
            i.remove();
            return true;
          }
        }
      }
      return false;
    }
  }

  TaskInfo running(String ticket) {
    synchronized (spark) {
      for (Object task : runningByTask.keySet()) {
        if (((Order) runningByTask.get(task)).ticket.equals(ticket)) {
          return (TaskInfo) held.taskInfos().apply(task);
        }
      }
      return null;
    }
  }

  public long millisRunning(String ticket) {
    TaskInfo task = running(ticket);
    return task == null ? 0 : System.currentTimeMillis() - task.launchTime();
  }

  public void kill(String ticket) {
    TaskInfo task = running(ticket);
    if (task != null) spark.killTaskAttempt(task.taskId(), true, "its answer is no longer needed");
  }

  /** Fail the job with one task's exception, as Spark would have. */
  public void abort(String ticket, String message) throws InterruptedException {
    while (held == null) {
      if (ended()) return;
      Thread.sleep(10);
    }
    synchronized (spark) {
      Object reason = failuresByTicket.get(ticket);
      held.abort(message, reason instanceof ExceptionFailure
          ? ((ExceptionFailure) reason).exception() : scala.Option.empty());
    }
  }

  /** Wait for the job to end, and throw what ended it if it failed or was cancelled. */
  public void await() throws Exception {
    org.apache.spark.util.ThreadUtils.awaitReady(
        job.completionFuture(), scala.concurrent.duration.Duration.Inf());
    ((scala.util.Try) job.completionFuture().value().get()).get();
  }

  /** End the job, as a success if every partition ran, and kill what is still running. */
  public void close() {
    setStarved(false);
    boolean succeeded;
    synchronized (spark) {
      waitingByExecutor.clear();
      // Until Spark has made the task set the entry must stay, or its tasks would run freely.
      if (held != null) scheduler.boards.remove(key);
      succeeded = held != null && held.finish();
    }
    events.clear();
    bulkByTicket.clear();
    if (!succeeded && !ended()) scheduler.sc.cancelJob(job.jobId());
  }

  public boolean ended() { return job.completionFuture().isCompleted(); }
}
