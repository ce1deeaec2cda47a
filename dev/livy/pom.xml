<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>jupyter-shipenv</groupId>
  <artifactId>test-livy</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <properties>
    <livy.version>0.7.1-incubating</livy.version>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.livy</groupId>
      <artifactId>livy-server</artifactId>
      <version>${livy.version}</version>
    </dependency>
  </dependencies>
</project>
