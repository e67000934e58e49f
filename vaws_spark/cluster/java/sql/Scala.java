package vaws.sql;

import java.lang.reflect.*;
import java.util.*;
import org.apache.spark.api.python.PythonUtils;
import org.apache.spark.sql.catalyst.trees.TreeNode;
import scala.collection.JavaConverters;
import scala.collection.immutable.Seq;

/** Calling Scala whose signatures differ between releases, or that may not be installed. */
class Scala {
  static List list(Object items) {
    List list = new ArrayList();
    for (Iterator i = vaws.Scheduler.each(items); i.hasNext();) list.add(i.next());
    return list;
  }

  static Seq seq(List items) { return PythonUtils.toSeq(items); }

  static Seq seqOf(Object... items) { return seq(Arrays.asList(items)); }

  static scala.Option some(Object value) { return scala.Option.apply(value); }

  static scala.Option none() { return scala.Option.empty(); }

  static scala.collection.Iterator iterator(Iterator items) {
    return JavaConverters.asScalaIterator(items);
  }

  static Constructor constructor(Class type) {
    Constructor longest = null;
    for (Constructor each : type.getConstructors()) {
      if (longest == null || each.getParameterCount() > longest.getParameterCount()) longest = each;
    }
    return longest;
  }

  /** Construct with these leading arguments, and Scala's defaults for the rest. */
  static Object make(Class type, Object... leading) {
    Object[] arguments = Arrays.copyOf(leading, constructor(type).getParameterCount());
    try {
      for (int i = leading.length; i < arguments.length; i++) {
        Object companion = type.getClassLoader().loadClass(type.getName() + "$")
            .getField("MODULE$").get(null);
        arguments[i] = call(companion, "$lessinit$greater$default$" + (i + 1));
      }
      return constructor(type).newInstance(arguments);
    } catch (ReflectiveOperationException e) {
      throw unwrapped(e);
    }
  }

  static Object call(Object target, String name, Object... arguments) {
    for (Method method : target.getClass().getMethods()) {
      if (!method.getName().equals(name) || method.getParameterCount() != arguments.length) continue;
      try {
        return method.invoke(target, arguments);
      } catch (ReflectiveOperationException e) {
        throw unwrapped(e);
      }
    }
    throw new IllegalStateException(target.getClass().getName() + " has no method " + name);
  }

  static Object[] fields(scala.Product product) {
    Object[] fields = new Object[product.productArity()];
    for (int i = 0; i < fields.length; i++) fields[i] = product.productElement(i);
    return fields;
  }

  static TreeNode withFirstField(TreeNode node, Object value) {
    Object[] fields = fields(node);
    fields[0] = value;
    return node.makeCopy(fields);
  }

  /** Throws the cause as it is, so that PySpark still recognises an AnalysisException. */
  static RuntimeException unwrapped(Exception e) {
    org.apache.spark.unsafe.Platform.throwException(e.getCause() == null ? e : e.getCause());
    return null;
  }
}
