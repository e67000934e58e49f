package vaws;

import java.io.IOException;
import java.nio.file.attribute.PosixFilePermissions;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.*;
import org.apache.hadoop.fs.permission.FsPermission;

/** Without its native library, Hadoop starts a chmod process for each local file that it makes. */
public class LocalFiles extends LocalFileSystem {
  public LocalFiles() { super(new Raw()); }

  static boolean suits(Path path, Configuration conf) {
    return "file".equals(path.toUri().getScheme()) && conf.get("fs.file.impl") == null;
  }

  static FileSystem of(Path path, Configuration conf) throws IOException {
    if (!suits(path, conf)) return path.getFileSystem(conf);
    FileSystem local = new LocalFiles();
    local.setConf(conf);
    local.initialize(java.net.URI.create("file:///"), conf);
    return local;
  }

  /** Changes the settings, and returns them. Only executors can load this class by its name. */
  public static Configuration usedFor(Path path, Configuration conf) {
    if (suits(path, conf)) {
      conf.set("fs.file.impl", LocalFiles.class.getName());
      conf.setBoolean("fs.file.impl.disable.cache", true);
    }
    return conf;
  }

  static class Raw extends RawLocalFileSystem {
    public void setPermission(Path path, FsPermission permission) throws IOException {
      if (permission.getStickyBit()) super.setPermission(path, permission);
      else java.nio.file.Files.setPosixFilePermissions(pathToFile(path).toPath(), PosixFilePermissions.fromString(permission.toString()));
    }
  }
}
