import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.sparkproject.jetty.server.Server;
import org.sparkproject.jetty.servlet.ServletContextHandler;
import org.sparkproject.jetty.servlet.ServletHolder;

/** Runs Iceberg's reference REST catalog on the port that is its first argument, over the directory that is its second. */
public class RestServer {
  public static void main(String[] args) throws Exception {
    var catalog = new JdbcCatalog();
    catalog.setConf(new Configuration());
    catalog.initialize("reference", Map.of(
        "uri", "jdbc:sqlite:" + args[1] + "/catalog.db", "warehouse", "file://" + args[1], "jdbc.schema-version", "V1", "clients", "1"));
    var handler = new ServletContextHandler();
    handler.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");
    var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])));
    server.setHandler(handler);
    server.start();
  }
}
