# Writes a data frame and queries it. This program is untested: see docs/clients.md.
#
# install.packages(c("DBI", "adbi"))
# install.packages("adbcflightsql", repos = "https://community.r-multiverse.org")

con <- DBI::dbConnect(adbi::adbi("adbcflightsql"), uri = "grpc://127.0.0.1:32010")
DBI::dbWriteTable(con, "levels", data.frame(sensor = 1:3, value = c(21, 25, 25)), overwrite = TRUE)
print(DBI::dbGetQuery(con, "FROM levels ORDER BY sensor"))
DBI::dbDisconnect(con)
