package grain
import ("os";"strconv")
func envInt(s string) int { n, _ := strconv.Atoi(os.Getenv(s)); return n<<10 }
