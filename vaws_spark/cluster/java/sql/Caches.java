package vaws.sql;

import java.util.*;
import org.apache.spark.sql.catalyst.plans.QueryPlan;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.classic.Dataset;
import org.apache.spark.sql.classic.SparkSession;
import org.apache.spark.sql.execution.*;

/** Names the entries of Spark's cache, and puts stand-ins for them into plans. */
public class Caches {
  final Sql sql;
  Map nameByBuilder = new IdentityHashMap();  // Spark renews an entry by replacing its builder
  final Map planByName = new LinkedHashMap();

  Caches(Sql sql) { this.sql = sql; }

  /** Take stock, and return the names, separated by commas. */
  public String names(Dataset frame) {
    CacheManager manager = ((SparkSession) frame.sparkSession()).sharedState().cacheManager();
    Map current = new IdentityHashMap();
    planByName.clear();
    for (Object each : Scala.list(vaws.Scheduler.read(CacheManager.class, "cachedData", manager))) {
      Object builder = ((CachedData) each).cachedRepresentation().cacheBuilder();
      current.put(builder, nameByBuilder.getOrDefault(builder, "held " + UUID.randomUUID()));
      planByName.put(current.get(builder), ((CachedData) each).plan());
    }
    nameByBuilder = current;
    return String.join(",", planByName.keySet());
  }

  public Object frame(Dataset beside, String name) {
    return sql.frame((SparkSession) beside.sparkSession(), (LogicalPlan) planByName.get(name));
  }

  public Object applied(Dataset frame, final String except) {
    final SparkSession session = (SparkSession) frame.sparkSession();
    LogicalPlan plan = (LogicalPlan) new Rewrite() {
      QueryPlan node(QueryPlan node) {
        for (Object name : planByName.keySet()) {
          if (!name.equals(except) && node.sameResult((QueryPlan) planByName.get(name))) {
            return sql.leaf(session, (LogicalPlan) node, null, (String) name);
          }
        }
        return inside(node);
      }
    }.node(frame.queryExecution().normalized());
    plan.setAnalyzed();
    return sql.frame(session, plan);
  }
}
