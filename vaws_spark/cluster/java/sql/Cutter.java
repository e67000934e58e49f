package vaws.sql;

import java.util.*;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.catalyst.plans.QueryPlan;
import org.apache.spark.sql.execution.*;
import org.apache.spark.sql.execution.exchange.*;

/** Cuts one fragment out of a physical plan: wherever rows would cross tasks, it leaves an Inlet. */
class Cutter extends Rewrite {
  final Fragment fragment;

  Cutter(Fragment fragment) { this.fragment = fragment; }

  QueryPlan node(QueryPlan tree) {
    SparkPlan node = (SparkPlan) tree;
    // Code is generated again, once the inputs are known.
    if (node instanceof WholeStageCodegenExec || node instanceof InputAdapter) return node(child(node));
    if (node instanceof ShuffleExchangeExec || node instanceof BroadcastExchangeExec) return inlet(node, node);
    if (node instanceof RDDScanExec && ((RDDScanExec) node).rdd() instanceof Unsealed) return inlet(node, node);
    if (node instanceof SubqueryExec) return withChild(node, inlet(node, node));
    fragment.operators.add(node);
    if (gathers(node)) return mapExpressions(withChild(node, inlet(node, child(node))));
    return inside(node);
  }

  QueryPlan mapExpressions(SparkPlan node) { return (QueryPlan) node.mapExpressions(this); }

  Expression expression(Expression expression) {
    if (expression instanceof PythonFuncExpression) {
      fragment.pythonFunctions.add(((PythonFuncExpression) expression).func());
    }
    return super.expression(expression);
  }

  Inlet inlet(SparkPlan boundary, SparkPlan producer) {
    Fragment source = fragment.query.fragment(boundary);
    if (!fragment.inputs.contains(source)) fragment.inputs.add(source);
    return new Inlet(producer.output(), source, null);
  }

  /** These shuffle to one partition by themselves, unless their input is one already. */
  static boolean gathers(SparkPlan node) {
    return node instanceof CollectLimitExec || node instanceof CollectTailExec
        || node instanceof TakeOrderedAndProjectExec;
  }

  static SparkPlan child(SparkPlan node) { return (SparkPlan) node.children().head(); }

  static SparkPlan withChild(SparkPlan node, SparkPlan child) {
    return (SparkPlan) node.withNewChildren(Scala.seqOf(child));
  }
}
