import java.net.InetAddress;
import java.net.ServerSocket;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Runs a Hive Metastore, in memory and on loopback alone, at the port that is its first argument. */
public class Metastore {
  public static void main(String[] args) throws Exception {
    System.setProperty("javax.jdo.option.ConnectionURL", "jdbc:derby:memory:metastore;create=true");
    System.setProperty("datanucleus.schema.autoCreateAll", "true");
    System.setProperty("hive.metastore.schema.verification", "false");
    System.setProperty("hive.metastore.disallow.incompatible.col.type.changes", "false");
    System.setProperty("hive.metastore.warehouse.dir", "file://" + args[1]);
    var settings = new HiveConf();
    TxnDbUtil.prepDb(settings);
    var handler = RetryingHMSHandler.getProxy(settings, new HiveMetaStore.HMSHandler("test", settings, false), false);
    var socket = new TServerSocket(new ServerSocket(Integer.parseInt(args[0]), 50, InetAddress.getLoopbackAddress()));
    new TThreadPoolServer(new TThreadPoolServer.Args(socket).processor(new TSetIpAddressProcessor<>(handler))).serve();
  }
}
