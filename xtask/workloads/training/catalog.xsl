<?xml version="1.0"?>
<!-- Turns the generated library into a catalog with an index of authors. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output method="html"/>
  <xsl:key name="author" match="author" use="@id"/>
  <xsl:key name="written-by" match="book" use="@by"/>
  <xsl:variable name="recent" select="1990"/>

  <xsl:template match="/library">
    <html>
      <head><title>Catalog of <xsl:value-of select="count(shelf/book)"/> books</title></head>
      <body>
        <xsl:apply-templates select="shelf"/>
        <dl>
          <xsl:apply-templates select="author" mode="index">
            <xsl:sort select="name"/>
          </xsl:apply-templates>
        </dl>
      </body>
    </html>
  </xsl:template>

  <xsl:template match="shelf">
    <h1><xsl:number format="A. "/><xsl:value-of select="@subject"/></h1>
    <p>Worth <xsl:value-of select="format-number(sum(book/cost), '0.0')"/></p>
    <xsl:for-each select="book">
      <xsl:sort select="@year" data-type="number"/>
      <div class="book row{position() mod 2}">
        <xsl:choose>
          <xsl:when test="@year &gt;= $recent and not(@lent)"><em>New</em></xsl:when>
          <xsl:when test="@lent">Lent</xsl:when>
          <xsl:otherwise><xsl:value-of select="$recent - @year"/> years older</xsl:otherwise>
        </xsl:choose>
        <a href="#{@by}"><xsl:value-of select="key('author', @by)/name"/></a>
        <xsl:call-template name="stars">
          <xsl:with-param name="left" select="round(@rating div 2)"/>
        </xsl:call-template>
        <xsl:apply-templates select="title | summary"/>
      </div>
    </xsl:for-each>
  </xsl:template>

  <xsl:template match="title">
    <h3>
      <xsl:value-of select="concat(translate(substring(., 1, 1), 'abdklmorstv', 'ABDKLMORSTV'),
                                   substring(., 2))"/>
    </h3>
  </xsl:template>

  <xsl:template match="summary[string-length() &lt; 50]"/>
  <xsl:template match="summary"><p><xsl:apply-templates/></p></xsl:template>
  <xsl:template match="summary/term">
    <abbr title="{substring-before(normalize-space(), ' ')}"><xsl:value-of select="."/></abbr>
  </xsl:template>

  <xsl:template name="stars">
    <xsl:param name="left"/>
    <xsl:if test="$left &gt; 0">
      <xsl:text>*</xsl:text>
      <xsl:call-template name="stars">
        <xsl:with-param name="left" select="$left - 1"/>
      </xsl:call-template>
    </xsl:if>
  </xsl:template>

  <xsl:template match="author" mode="index">
    <xsl:variable name="books" select="key('written-by', @id)"/>
    <dt id="{@id}"><xsl:value-of select="substring-after(name, ' ')"/></dt>
    <xsl:for-each select="$books[contains(title, 'ka') or position() = last()]">
      <dd><a href="#{generate-id()}"><xsl:value-of select="title"/></a></dd>
    </xsl:for-each>
  </xsl:template>
</xsl:stylesheet>
