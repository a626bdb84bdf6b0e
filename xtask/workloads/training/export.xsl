<?xml version="1.0"?>
<!-- Copies the generated library, with some parts renamed, added or left out. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output method="xml" indent="yes"/>
  <xsl:strip-space elements="library shelf book"/>

  <xsl:template match="@* | node()">
    <xsl:copy><xsl:apply-templates select="@* | node()"/></xsl:copy>
  </xsl:template>

  <xsl:template match="book[@lent]"/>
  <xsl:template match="author"><xsl:copy-of select="."/></xsl:template>

  <xsl:template match="cost">
    <xsl:variable name="label">on <xsl:value-of select="ancestor::shelf/@subject"/></xsl:variable>
    <xsl:element name="{local-name(..)}-price">
      <xsl:attribute name="where"><xsl:value-of select="$label"/></xsl:attribute>
      <xsl:if test="starts-with(preceding-sibling::title, 'ro')"><xsl:comment>sale</xsl:comment></xsl:if>
      <xsl:value-of select="floor(. * 1.2)"/>
    </xsl:element>
  </xsl:template>
</xsl:stylesheet>
