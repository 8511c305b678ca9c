import java.util.List;
import org.apache.ibatis.annotations.Insert;
import org.apache.ibatis.annotations.Param;
import org.apache.ibatis.annotations.Select;
import org.apache.ibatis.annotations.Update;
import org.apache.ibatis.datasource.unpooled.UnpooledDataSource;
import org.apache.ibatis.mapping.Environment;
import org.apache.ibatis.session.Configuration;
import org.apache.ibatis.session.SqlSessionFactoryBuilder;
import org.apache.ibatis.transaction.jdbc.JdbcTransactionFactory;

/**
 * Inserts, upserts and selects through a MyBatis mapper.
 *
 * <pre>java --add-opens=java.base/java.nio=ALL-UNNAMED -cp flight-sql-jdbc-driver.jar:mybatis.jar Mapper.java HOST:PORT</pre>
 */
public class Mapper {
  public record Level(@Param("sensor") int sensor, @Param("value") double value) {
    @Override
    public String toString() {
      return "(" + sensor + ", " + value + ")";
    }
  }

  public interface Levels {
    @Update("CREATE OR REPLACE TABLE levels (sensor INT PRIMARY KEY, value DOUBLE)")
    void create();

    @Insert("INSERT INTO levels VALUES (#{sensor}, #{value})")
    void insert(Level level);

    @Update("APPLY CHANGES AS SCD1 INTO levels USING (SELECT #{sensor} AS sensor, #{value} AS value)")
    void upsert(Level level);

    @Select("SELECT sensor, value FROM levels WHERE value > #{least} ORDER BY sensor")
    List<Level> above(@Param("least") double least);
  }

  public static void main(String[] args) {
    var url = "jdbc:arrow-flight-sql://" + args[0] + "/?useEncryption=false";
    var source = new UnpooledDataSource("org.apache.arrow.driver.jdbc.ArrowFlightJdbcDriver", url, null, null);
    var configuration = new Configuration(new Environment("lake", new JdbcTransactionFactory(), source));
    configuration.setArgNameBasedConstructorAutoMapping(true); // The driver does not tell a column's Java class.
    configuration.addMapper(Levels.class);
    try (var session = new SqlSessionFactoryBuilder().build(configuration).openSession(true)) {
      var levels = session.getMapper(Levels.class);
      levels.create();
      levels.insert(new Level(1, 21));
      levels.insert(new Level(2, 21));
      levels.upsert(new Level(2, 25));
      levels.upsert(new Level(3, 25));
      System.out.println(levels.above(20));
    }
  }
}
