package vaws.sql;

import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.catalyst.plans.QueryPlan;
import org.apache.spark.sql.catalyst.util.GenericArrayData;
import org.apache.spark.sql.execution.*;
import org.apache.spark.sql.types.*;

/**
 * Takes times and other large numbers out of generated code. Spark spells them in it, so a query
 * that is repeated with new bounds would be compiled, and warmed up, anew each time.
 */
class Hoister extends Rewrite {
  static final long LARGE = 1 << 20;
  boolean anywhere;  // scans push their literals down, and aggregates are known by their identity

  QueryPlan node(QueryPlan tree) {
    QueryPlan node = (QueryPlan) ((SparkPlan) tree).mapChildren(this);
    anywhere = node instanceof FilterExec || node instanceof ProjectExec;
    return (QueryPlan) node.mapExpressions(this);
  }

  Expression expression(Expression expression) {
    if (!(expression instanceof Alias)) return anywhere ? hoisted(expression) : expression;
    return (Expression) expression.withNewChildren(Scala.seqOf(hoisted(((Alias) expression).child())));
  }

  static Expression hoisted(Expression expression) {
    Object value = expression instanceof Literal ? ((Literal) expression).value() : null;
    if (!(value instanceof Long) || Math.abs(((Long) value).longValue()) < LARGE) return expression;
    DataType type = expression.dataType();
    if (!(type instanceof LongType || type instanceof TimestampType)) return expression;
    Literal box = new Literal(new GenericArrayData(new Object[] {value}), new ArrayType(type, false));
    return new GetArrayItem(box, new Literal(Integer.valueOf(0), DataTypes.IntegerType), true);
  }
}
