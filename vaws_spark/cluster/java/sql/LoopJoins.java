package vaws.sql;

import java.util.*;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.catalyst.optimizer.BuildLeft$;
import org.apache.spark.sql.catalyst.plans.*;
import org.apache.spark.sql.catalyst.plans.logical.*;
import org.apache.spark.sql.execution.SparkPlanner;
import org.apache.spark.sql.execution.joins.BroadcastNestedLoopJoinExec;
import scala.collection.immutable.Seq;

/**
 * A nested loop join that must keep its broadcast side's unmatched rows finds them with a job of
 * its own. This spells that job out in the logical plan, where it is verified like any other.
 */
class LoopJoins extends Rewrite {
  final SparkPlanner planner;

  LoopJoins(SparkPlanner planner) { this.planner = planner; }

  QueryPlan node(QueryPlan tree) {
    QueryPlan node = inside(tree);
    if (!(node instanceof Join) || ((Join) node).joinType() instanceof InnerLike) return node;
    Join join = (Join) node;
    Object planned = planner.JoinSelection().apply(join).head();
    if (!(planned instanceof BroadcastNestedLoopJoinExec)) return join;
    boolean leftIsSmall = ((BroadcastNestedLoopJoinExec) planned).buildSide() == BuildLeft$.MODULE$;
    JoinType type = join.joinType();
    boolean full = type == FullOuter$.MODULE$, keepsRight = type == RightOuter$.MODULE$;
    if (!full && leftIsSmall == keepsRight) return join;

    LogicalPlan small = leftIsSmall ? join.left() : join.right(), large = leftIsSmall ? join.right() : join.left();
    Alias number = Steadier.rowNumber(), match = Steadier.alias(number.toAttribute(), "match");
    List columns = Scala.list(small.output());
    columns.add(number);
    // Every use of it reads the one sealed copy, so the numbers agree.
    LogicalPlan numbered = new Repartition(1, true, new Project(Scala.seq(columns), small));
    Seq key = Scala.seqOf(match.toAttribute());
    LogicalPlan matches = (LogicalPlan) Scala.make(Aggregate.class, key, key,
        new Project(Scala.seqOf(match), withBroadcast(large, numbered, Inner$.MODULE$, join.condition())));
    scala.Option matched = Scala.some(new EqualTo(number.toAttribute(), match.toAttribute()));
    if (!full && !keepsRight && type != LeftOuter$.MODULE$) {
      return new Project(join.output(), withBroadcast(numbered, matches, type, matched));
    }

    List padded = new ArrayList();
    for (Object each : Scala.list(join.output())) {
      Attribute column = (Attribute) each;
      Expression nothing = new Literal(null, column.dataType());
      padded.add(small.outputSet().contains(column) ? each : Steadier.alias(nothing, column.name()));
    }
    JoinType pairing = full ? (JoinType) LeftOuter$.MODULE$ : (JoinType) Inner$.MODULE$;
    return (QueryPlan) Scala.make(Union.class, Scala.seqOf(
        new Project(join.output(), withBroadcast(large, numbered, pairing, join.condition())),
        new Project(Scala.seq(padded), withBroadcast(numbered, matches, LeftAnti$.MODULE$, matched))));
  }

  static Join withBroadcast(LogicalPlan left, LogicalPlan right, JoinType type, scala.Option condition) {
    JoinHint hint = new JoinHint(Scala.none(), Scala.some(new HintInfo(Scala.some(BROADCAST$.MODULE$))));
    return new Join(left, right, type, condition, hint);
  }
}
