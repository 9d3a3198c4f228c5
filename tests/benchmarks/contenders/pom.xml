<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the libraries of WithKafkaStreams.java. Nothing is built from it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>betastream</groupId>
  <artifactId>contender</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka-streams</artifactId><version>4.1.1</version></dependency>
    <dependency><groupId>redis.clients</groupId><artifactId>jedis</artifactId><version>7.2.0</version></dependency>
  </dependencies>
</project>
