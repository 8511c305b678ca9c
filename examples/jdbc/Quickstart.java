import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.ArrayList;

/**
 * Inserts a batch as one commit, and queries it.
 *
 * <pre>java --add-opens=java.base/java.nio=ALL-UNNAMED -cp flight-sql-jdbc-driver.jar Quickstart.java HOST:PORT</pre>
 */
public class Quickstart {
  public static void main(String[] args) throws SQLException {
    try (var connection = DriverManager.getConnection("jdbc:arrow-flight-sql://" + args[0] + "/?useEncryption=false");
        var statement = connection.createStatement()) {
      statement.executeUpdate("CREATE OR REPLACE TABLE levels (sensor INT, value DOUBLE)");
      try (var insert = connection.prepareStatement("INSERT INTO levels VALUES (?, ?)")) {
        for (int sensor = 1; sensor <= 3; sensor++) {
          insert.setInt(1, sensor);
          insert.setDouble(2, sensor == 1 ? 21 : 25);
          insert.addBatch();
        }
        insert.executeBatch();
      }
      var pairs = new ArrayList<String>();
      try (var rows = statement.executeQuery("FROM levels ORDER BY sensor")) {
        while (rows.next()) {
          pairs.add("(" + rows.getInt("sensor") + ", " + rows.getDouble("value") + ")");
        }
      }
      System.out.println(pairs);
    }
  }
}
