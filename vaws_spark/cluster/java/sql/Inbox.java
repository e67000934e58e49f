package vaws.sql;

import java.io.IOException;
import java.util.*;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;

/** A stage's destination in the driver's JVM. A Board hands it each task's block frames. */
public class Inbox implements java.util.function.BiConsumer {
  final Map byTask = new ConcurrentHashMap();  // frames, and once they are checked a Delivery

  public void accept(Object task, Object frames) { byTask.put(task, frames); }

  public void discard() { byTask.clear(); }

  /** Whether the task sent exactly the blocks that it reported. */
  public boolean check(long task, int mapper, byte[] root) throws IOException {
    Delivery delivery = new Delivery(root, mapper, Long.MAX_VALUE);
    for (Object frame : (List) byTask.remove(Long.valueOf(task))) delivery.add((byte[]) frame);
    if (!delivery.check(0, 1).isEmpty()) return false;
    byTask.put(Long.valueOf(task), delivery);
    return true;
  }

  /** The rows of these tasks, from `offset` up to `limit`, if that is not negative. */
  List rows(String tasks, int fields, int offset, int limit) {
    List rows = new ArrayList();
    for (long task : vaws.Folder.numbers(tasks)) {
      Iterator each = ((Delivery) byTask.get(Long.valueOf(task))).rows(fields, true);
      while (each.hasNext() && (limit < 0 || rows.size() < limit)) rows.add(each.next());
    }
    return rows.subList(Math.min(offset, rows.size()), rows.size());
  }

  /** Rows of nothing but strings, as JSON. */
  public String texts(String tasks, int fields) throws IOException {
    List texts = new ArrayList();
    for (Object row : rows(tasks, fields, 0, -1)) {
      String[] values = new String[fields];
      for (int i = 0; i < fields; i++) values[i] = Objects.toString(((UnsafeRow) row).getUTF8String(i), null);
      texts.add(values);
    }
    return Query.json(texts);
  }
}
