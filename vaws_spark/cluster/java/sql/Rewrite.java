package vaws.sql;

import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.catalyst.plans.QueryPlan;
import org.apache.spark.sql.catalyst.trees.TreeNode;

/** A pass over a logical or physical plan, and over the subqueries in its expressions. */
abstract class Rewrite extends scala.runtime.AbstractFunction1 {
  /** Returns the replacement of a node. Call `inside` to go on below it. */
  abstract QueryPlan node(QueryPlan node);

  Expression expression(Expression expression) {
    if (!(expression instanceof PlanExpression)) return expression;
    PlanExpression subquery = (PlanExpression) expression;
    return subquery.withNewPlan(node(subquery.plan()));
  }

  QueryPlan inside(QueryPlan node) {
    return (QueryPlan) ((QueryPlan) ((TreeNode) node).mapChildren(this)).mapExpressions(this);
  }

  public Object apply(Object tree) {
    if (tree instanceof QueryPlan) return node((QueryPlan) tree);
    return expression((Expression) ((TreeNode) tree).mapChildren(this));
  }
}
