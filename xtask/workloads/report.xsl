<?xml version="1.0"?>
<!-- Groups, sorts, sums and formats the generated orders. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output method="html" indent="yes"/>
  <xsl:key name="by-region" match="order" use="@region"/>

  <xsl:template match="/orders">
    <html><body>
      <xsl:for-each select="order[generate-id() = generate-id(key('by-region', @region)[1])]">
        <xsl:sort select="@region"/>
        <h2><xsl:value-of select="concat(@region, ': ', count(key('by-region', @region)))"/></h2>
        <table>
          <xsl:apply-templates select="key('by-region', @region)">
            <xsl:sort select="sum(item/@price)" data-type="number" order="descending"/>
          </xsl:apply-templates>
        </table>
      </xsl:for-each>
    </body></html>
  </xsl:template>

  <xsl:template match="order">
    <tr id="order-{@id}">
      <td><xsl:number value="position()" format="I"/></td>
      <td><xsl:value-of select="format-number(sum(item/@price) div 100, '#,##0.00')"/></td>
      <td><xsl:apply-templates select="item"/></td>
    </tr>
  </xsl:template>

  <xsl:template match="item[@price &gt; 7000]">
    <b><xsl:value-of select="translate(., 'aeiou', 'AEIOU')"/></b>
  </xsl:template>

  <xsl:template match="item">
    <xsl:call-template name="backwards">
      <xsl:with-param name="words" select="concat(normalize-space(), ' ')"/>
    </xsl:call-template>
  </xsl:template>

  <xsl:template name="backwards">
    <xsl:param name="words"/>
    <xsl:if test="$words">
      <xsl:call-template name="backwards">
        <xsl:with-param name="words" select="substring-after($words, ' ')"/>
      </xsl:call-template>
      <i><xsl:value-of select="substring-before($words, ' ')"/></i>
    </xsl:if>
  </xsl:template>
</xsl:stylesheet>
