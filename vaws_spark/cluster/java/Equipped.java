package vaws;

/** An RDD of tasks that need more than its lineage shows. */
public interface Equipped {
  /** Settings that its tasks read. */
  java.util.Map localProperties();

  /** The Python functions that its tasks call. */
  java.util.List pythonFunctions();
}
