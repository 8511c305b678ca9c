# Writes a data frame and queries it. docs/clients.md says what has been run in R.
#
# install.packages(c("DBI", "adbi"))
# install.packages("adbcflightsql", repos = "https://community.r-multiverse.org")

con <- DBI::dbConnect(adbi::adbi("adbcflightsql"), uri = "grpc://127.0.0.1:32010")
# The table must not exist yet. Do not add overwrite = TRUE: adbi would drop the table, and then fail.
DBI::dbWriteTable(con, "levels", data.frame(sensor = 1:3, value = c(21, 25, 25)))
print(DBI::dbGetQuery(con, "FROM levels ORDER BY sensor"))
DBI::dbDisconnect(con)
