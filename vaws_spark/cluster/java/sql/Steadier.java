package vaws.sql;

import java.util.*;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.catalyst.plans.QueryPlan;
import org.apache.spark.sql.execution.*;
import org.apache.spark.sql.execution.aggregate.*;

/**
 * Makes a plan's output independent of memory. A hash aggregate that spills changes the order of
 * its groups and of its additions, and a sort that spills the order of its ties. So both become
 * sorts that break ties by arrival.
 */
class Steadier extends Rewrite {
  static boolean dependsOnMemory(Object node) {
    if (node instanceof SortExec) return true;
    boolean hashes = node instanceof HashAggregateExec || node instanceof ObjectHashAggregateExec;
    return hashes && !((BaseAggregateExec) node).groupingExpressions().isEmpty();
  }

  QueryPlan node(QueryPlan tree) {
    SparkPlan node = (SparkPlan) inside(tree);
    if (!dependsOnMemory(node)) return node;
    if (node instanceof SortExec) return stableSort(((SortExec) node).sortOrder(), Cutter.child(node));
    SparkPlan sorted = ((BaseAggregateExec) node).toSortAggregate();
    return Cutter.withChild(sorted, stableSort(sorted.requiredChildOrdering().head(), Cutter.child(node)));
  }

  static SparkPlan stableSort(Object order, SparkPlan input) {
    Alias arrival = rowNumber();
    List columns = Scala.list(input.output()), keys = Scala.list(order);
    columns.add(arrival);
    keys.add(SortOrder$.MODULE$.apply(arrival.toAttribute(), Ascending$.MODULE$, Scala.seqOf()));
    SparkPlan numbered = new ProjectExec(Scala.seq(columns), input);
    return new ProjectExec(input.output(), new SortExec(Scala.seq(keys), false, numbered, 0));
  }

  static Alias rowNumber() { return alias(new MonotonicallyIncreasingID(), "row"); }

  static Alias alias(Expression value, String name) {
    return new Alias(
        value, name, NamedExpression$.MODULE$.newExprId(), Scala.seqOf(), Scala.none(), Scala.seqOf());
  }
}
